//! A plan as a Mermaid flowchart.

use super::display::spelled;
use super::launches::Plan;
use crate::graph::Over;
use crate::program::{Buffer, LookupKind, Program, ValueId, ValueOp, Workspace};

impl Plan {
    /// The plan as a [Mermaid](https://mermaid.js.org) flowchart: the operations of each launch in a box, and the
    /// tensors and cuts between them. Constants are left out.
    pub fn mermaid(&self) -> String {
        let (mut lines, workspace) = (vec!["flowchart TD".to_string()], &self.workspace);
        for (position, parameter) in self.graph.parameters.iter().enumerate() {
            lines.push(format!("  {}[({})]", vertex(Buffer::Parameter(position)), quoted(&parameter.name)));
        }
        for (position, cut) in self.workspace.in_use() {
            let label = format!("{} {}: {}", spelled(&cut.shape), cut.element, cut.reason);
            lines.push(format!("  {}[({})]", vertex(Buffer::Temporary(position)), quoted(&label)));
        }
        for (number, launch) in self.distinct_launches() {
            lines.push(format!("  subgraph launch{number} [\"launch {number}\"]"));
            let mut edges =
                Drawing { name: format!("launch{number}"), program: launch.program(), workspace }.draw(&mut lines);
            for (part, program) in (2..).zip(&launch.programs[1..]) {
                edges.extend(
                    Drawing { name: format!("launch{number}_part{part}"), program, workspace }.draw(&mut lines),
                );
            }
            lines.push("  end".into());
            edges.sort();
            edges.dedup();
            lines.extend(edges.iter().map(|(from, to)| format!("  {from} --> {to}")));
        }
        lines.join("\n")
    }
}

struct Drawing<'a> {
    name: String,
    program: &'a Program,
    workspace: &'a Workspace,
}

impl Drawing<'_> {
    /// Adds the vertices, and returns the edges.
    fn draw(&self, lines: &mut Vec<String>) -> Vec<(String, String)> {
        let operations: Vec<(ValueId, String)> =
            self.program.ids().filter_map(|id| Some((id, self.label(id)?))).collect();
        let mut edges = Vec::new();
        for &(id, _) in &operations {
            edges.extend(self.inputs(id).into_iter().map(|input| (input, self.operation(id))));
        }
        lines.extend(operations.iter().map(|(id, label)| format!("    {}[{}]", self.operation(*id), quoted(label))));
        for (position, store) in self.program.stores.iter().enumerate() {
            let name = format!("{}_store{position}", self.name);
            lines.push(format!("    {name}[store]"));
            let values = [store.value].into_iter().chain(store.access.values());
            edges.extend(values.flat_map(|value| self.sources(value)).map(|source| (source, name.clone())));
            edges.push((name, vertex(self.workspace.whole(store.access.buffer))));
        }
        edges
    }

    /// The text of a value that gets a vertex of its own.
    fn label(&self, id: ValueId) -> Option<String> {
        let value = &self.program[id];
        let name = match &value.op {
            ValueOp::Constant(_) | ValueOp::Extent(_) | ValueOp::Number(_) => return None,
            ValueOp::Load(access) => access.values().next().map(|_| "gather".into())?,
            ValueOp::Coordinate(_) => "position".into(),
            ValueOp::Accumulator(_) => "mma".into(),
            ValueOp::Map(op, ..) => format!("{op:?}"),
            ValueOp::Reduce(reduce) => match reduce.over {
                Over::Columns => format!("row {:?}", reduce.kind),
                Over::Rows => format!("column {:?}", reduce.kind),
                Over::Groups(width) => format!("{:?} of each {width}", reduce.kind),
            },
            ValueOp::CheckedIndex { .. } => "check position".into(),
            ValueOp::Scan(..) => "cumsum".into(),
            ValueOp::Top(top) => format!("top {}", top.count),
            ValueOp::TopPositions(_) => "positions".into(),
            ValueOp::Cutoff(_) => "cutoff".into(),
            ValueOp::Sorted(_) => "sort".into(),
            ValueOp::Lookup(lookup) if let LookupKind::Sum(_) = lookup.kind => "sum of a run".into(),
            ValueOp::Lookup(_) => "search".into(),
            ValueOp::SwapColumns(_, width) => format!("swap blocks of {width}"),
        };
        Some(format!("{}: {}", name.to_lowercase(), value.element))
    }

    fn operation(&self, id: ValueId) -> String {
        format!("{}_value{}", self.name, id.0)
    }

    /// The vertices that stand for a value: its own, its parameter's, or none for a constant.
    fn sources(&self, id: ValueId) -> Vec<String> {
        if self.label(id).is_some() { vec![self.operation(id)] } else { self.inputs(id) }
    }

    /// The vertices that a value is computed from.
    fn inputs(&self, id: ValueId) -> Vec<String> {
        let op = &self.program[id].op;
        let buffers = match *op {
            ValueOp::Number(parameter) => vec![Buffer::Parameter(parameter)],
            ValueOp::Accumulator(position) => {
                let products = self.program.accumulators[position].products.iter();
                let inputs = products.flat_map(|product| {
                    let is_computed = |position: usize| product.formulas.get(position).is_some_and(Option::is_some);
                    product.inputs().enumerate().filter(move |&(position, _)| !is_computed(position))
                });
                let inputs = inputs.map(|(_, input)| input);
                inputs
                    .chain(self.program.groups.iter().map(|groups| &groups.ends))
                    .map(|access| access.buffer)
                    .collect()
            }
            _ => op.accesses().into_iter().flatten().map(|access| access.buffer).collect(),
        };
        let operands = op.operands().into_iter().flat_map(|operand| self.sources(operand));
        buffers.into_iter().map(|buffer| vertex(self.workspace.whole(buffer))).chain(operands).collect()
    }
}

fn vertex(buffer: Buffer) -> String {
    match buffer {
        Buffer::Parameter(position) => format!("parameter{position}"),
        Buffer::Temporary(position) => format!("temporary{position}"),
        Buffer::View(_) => unreachable!("a view is drawn as its whole"),
        Buffer::Link(link) => format!("{link:?}").to_lowercase().replace(['(', ')'], ""),
    }
}

/// A label in which no character is markup.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '#' | '&' | '<' | '>' | '`' | '%' | '\n' => format!("#{};", letter as u32),
        _ => letter.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
