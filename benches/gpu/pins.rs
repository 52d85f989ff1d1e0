//! Pipelines as the command line spells them.

use tile_runtime::Target;
use tile_runtime::schedule::{Consumers, Pipeline};

use crate::Result;

#[derive(Clone)]
pub struct Pin {
    pub text: String,
    pub pipeline: Pipeline,
}

/// Every pin that `lines` stand for. Each has choices parted by commas, and a choice has alternatives parted by `|`.
pub fn parse<'a>(target: Target, lines: impl Iterator<Item = &'a str>) -> Result<Vec<Pin>> {
    let mut all = Vec::new();
    for line in lines.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let mut pins = vec![Pin { text: String::new(), pipeline: Pipeline::on(target) }];
        for choice in line.split(',') {
            let (key, values) = choice.split_at(choice.find('=').map_or(0, |at| at + 1));
            let extend = |(pin, value): (&Pin, &str)| {
                let pipeline = choose(pin.pipeline, key, value).ok_or(format!("a pipeline has no `{key}{value}`"))?;
                Ok(Pin { text: format!("{},{key}{value}", pin.text).trim_start_matches(',').into(), pipeline })
            };
            let pairs = pins.iter().flat_map(|pin| values.split('|').map(move |value| (pin, value)));
            pins = pairs.map(extend).collect::<Result<_>>()?;
        }
        all.extend(pins);
    }
    Ok(all)
}

impl From<Pipeline> for Pin {
    /// Spells the choices that a planner's alternatives make.
    fn from(pipeline: Pipeline) -> Self {
        let consumers = |consumers| if consumers == Consumers::PingPong { "pingpong" } else { "cooperative" };
        let choices = [
            pipeline.tile.map(|[rows, columns, depth]| format!("{rows}x{columns}x{depth}")),
            pipeline.consumers.map(|mode| consumers(mode).into()),
            pipeline.stages.map(|stages| format!("stages={stages}")),
            pipeline.cluster.map(|[down, across]| format!("cluster={down}x{across}")),
            pipeline.swapped.map(|swapped| if swapped { "swapped" } else { "unswapped" }.into()),
            pipeline.splits.map(|splits| format!("splits={splits}")),
            pipeline.band.map(|(axis, clusters)| format!("band_{}={clusters}", ["rows", "columns"][axis])),
        ];
        Self { text: choices.into_iter().flatten().collect::<Vec<_>>().join(","), pipeline }
    }
}

fn choose(pipeline: Pipeline, key: &str, value: &str) -> Option<Pipeline> {
    let numbers: Vec<u32> =
        value.split('x').map(|number| number.parse().ok()).collect::<Option<_>>().unwrap_or_default();
    Some(match (key, value, &numbers[..]) {
        ("", "pingpong", _) => pipeline.consumers(Consumers::PingPong),
        ("", "cooperative", _) => pipeline.consumers(Consumers::Cooperative),
        ("", "swapped", _) => pipeline.swapped(true),
        ("", "unswapped", _) => pipeline.swapped(false),
        ("band_rows=", _, &[clusters]) => pipeline.band_rows(clusters),
        ("band_columns=", _, &[clusters]) => pipeline.band_columns(clusters),
        ("splits=", _, &[splits]) => pipeline.splits(splits),
        ("", "transpose", _) => pipeline.transpose(),
        ("", _, &[rows, columns]) => pipeline.tile([rows, columns, 0]),
        ("", _, &[rows, columns, depth]) => pipeline.tile([rows, columns, depth]),
        ("rows=", _, &[rows]) => pipeline.rows(rows),
        ("keys=", _, &[keys]) => pipeline.keys(keys),
        ("stages=", _, &[stages]) => pipeline.stages(stages),
        ("cluster=", _, &[down, across]) => pipeline.cluster([down, across]),
        ("threads=", _, &[threads]) => pipeline.threads(threads),
        ("vector=", _, &[elements]) => pipeline.vector(elements),
        _ => return None,
    })
}
