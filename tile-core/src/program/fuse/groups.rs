//! Sets of nodes that share a domain, and which sets must run before which.

use std::collections::{BTreeSet, HashSet};

use super::shaped::{Shape, oriented};
use crate::graph::{Axis, NodeId};

/// A place in a group. The members of a group need not all be the same way round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Home {
    pub group: usize,
    /// Whether the member's rows are the group's columns.
    pub flipped: bool,
}

impl Home {
    pub fn flip(self, flipped: bool) -> Self {
        Self { flipped: self.flipped != flipped, ..self }
    }
}

/// What a node or a group brings to the program that computes it.
#[derive(Clone, Default)]
pub struct Ties {
    /// The groups whose temporaries it reads.
    pub needs: BTreeSet<usize>,
    /// Positions in the graph's pins.
    pub pins: BTreeSet<usize>,
    /// If it has a product, the row groups of that, if any. All the products of a program agree on them.
    pub row_groups: Option<Option<NodeId>>,
}

impl Ties {
    pub fn extend(&mut self, other: &Self) {
        self.needs.extend(&other.needs);
        self.pins.extend(&other.pins);
        self.row_groups = self.row_groups.or(other.row_groups);
    }
}

/// What a group's program is for. Only groups of one kind merge.
#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    /// Anything but what follows.
    Plain,
    /// Reductions along this batch axis, which its frame lacks, and element-wise code.
    Folding(Axis),
    /// Lookups, and element-wise code.
    Lookups,
    /// This node alone.
    Alone(NodeId),
}

struct Group {
    kind: Kind,
    merged_into: Option<Home>,
    members: usize,
    frame: Shape,
    /// Whether the program's rows must be the frame's columns, once some member insists either way.
    flipped: Option<bool>,
    ties: Ties,
}

/// A union-find structure. No group needs itself, even through others.
#[derive(Default)]
pub struct Groups(Vec<Group>);

impl Groups {
    pub fn found(&mut self, frame: Shape, kind: Kind) -> Home {
        self.0.push(Group { kind, merged_into: None, members: 1, frame, flipped: None, ties: Ties::default() });
        Home { group: self.0.len() - 1, flipped: false }
    }

    pub fn find(&self, mut home: Home) -> Home {
        while let Some(parent) = self.0[home.group].merged_into {
            home = parent.flip(home.flipped);
        }
        home
    }

    fn root(&self, group: usize) -> usize {
        self.find(Home { group, flipped: false }).group
    }

    /// The group's domain, as a member at `home` sees it.
    pub fn frame(&self, home: Home) -> Shape {
        let home = self.find(home);
        oriented(&self.0[home.group].frame, home.flipped)
    }

    /// Whether a member at `home` has its rows along the program's columns, if that is settled.
    pub fn flipped(&self, home: Home) -> Option<bool> {
        let home = self.find(home);
        self.0[home.group].flipped.map(|flipped| flipped != home.flipped)
    }

    /// Settles that a member at `home` has its rows along the program's rows.
    pub fn keep_upright(&mut self, home: Home) {
        let home = self.find(home);
        self.0[home.group].flipped = Some(home.flipped);
    }

    pub fn kind(&self, home: Home) -> &Kind {
        &self.0[self.root(home.group)].kind
    }

    pub fn ties(&self, home: Home) -> &Ties {
        &self.0[self.root(home.group)].ties
    }

    pub fn tie(&mut self, home: Home, ties: &Ties) {
        let root = self.root(home.group);
        self.0[root].ties.extend(ties);
    }

    /// Whether members at these homes may share a point, as far as their groups' shapes go.
    pub fn align(&self, a: Home, b: Home) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        let agree = self.flipped(a).zip(self.flipped(b)).is_none_or(|(a, b)| a == b);
        let tiled_alike = self.ties(a).row_groups.zip(self.ties(b).row_groups).is_none_or(|(a, b)| a == b);
        if a.group == b.group {
            a == b
        } else {
            agree && tiled_alike && self.kind(a) == self.kind(b) && self.frame(a) == self.frame(b)
        }
    }

    /// Merges two groups that [`align`](Self::align).
    pub fn merge(&mut self, a: Home, b: Home) {
        let (a, b) = (self.find(a), self.find(b));
        if a.group == b.group {
            return;
        }
        // The larger stays the root, which keeps paths short.
        let (root, other) = if self.0[a.group].members >= self.0[b.group].members { (a, b) } else { (b, a) };
        let flipped = self.flipped(a).or(self.flipped(b));
        let (members, ties) = (self.0[other.group].members, std::mem::take(&mut self.0[other.group].ties));
        self.0[other.group].merged_into = Some(root.flip(other.flipped));
        let group = &mut self.0[root.group];
        group.members += members;
        group.flipped = flipped.map(|flipped| flipped != root.flipped);
        group.ties.extend(&ties);
    }

    /// These groups and all that they need.
    pub fn closure(&self, groups: impl IntoIterator<Item = usize>) -> HashSet<usize> {
        let (mut reached, mut open) = (HashSet::new(), Vec::from_iter(groups));
        while let Some(group) = open.pop().map(|group| self.root(group)) {
            if reached.insert(group) {
                open.extend(&self.0[group].ties.needs);
            }
        }
        reached
    }

    /// The groups in waves, each of which needs only earlier ones.
    pub fn waves(&self) -> Vec<Vec<Home>> {
        let (mut waiting, mut users) = (vec![0; self.0.len()], vec![Vec::new(); self.0.len()]);
        let roots = (0..self.0.len()).filter(|&group| self.0[group].merged_into.is_none());
        for group in roots.clone() {
            waiting[group] = self.0[group].ties.needs.len();
            self.0[group].ties.needs.iter().for_each(|&need| users[self.root(need)].push(group));
        }
        let mut waves = Vec::new();
        let mut wave: Vec<usize> = roots.filter(|&group| waiting[group] == 0).collect();
        while !wave.is_empty() {
            waves.push(wave.iter().map(|&group| Home { group, flipped: false }).collect());
            let released = |&user: &usize| {
                waiting[user] -= 1;
                waiting[user] == 0
            };
            wave = wave.iter().flat_map(|&group| &users[group]).copied().filter(released).collect();
        }
        waves
    }
}
