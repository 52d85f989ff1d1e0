//! Runs a case on a device, under a random schedule.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::Rng;
use rand::seq::IndexedRandom;
use tile_runtime::element::{Element, Number};
use tile_runtime::graph::Role;
use tile_runtime::plan::Plan;
use tile_runtime::schedule::Pipeline;
use tile_runtime::{Argument, Device, Error, Kernel, PlanError, Result, SparseTensor, Target, with_element};

use super::{Case, Coverage};
use crate::{Array, Guarded, Loan, Placement, Random};

/// An argument of any element type.
trait Held {
    fn lend(&mut self, role: Role) -> Box<dyn Loan + '_>;

    fn contents(&self) -> Result<Vec<Number>> {
        Ok(Vec::new())
    }
}

impl<T: Element> Held for Guarded<T> {
    fn lend(&mut self, role: Role) -> Box<dyn Loan + '_> {
        if role == Role::In { Box::new(self.view()) } else { Box::new(self.view_mut()) }
    }

    fn contents(&self) -> Result<Vec<Number>> {
        Ok(self.elements()?.into_iter().map(T::to_number).collect())
    }
}

impl<T: Element> Held for SparseTensor<T> {
    fn lend(&mut self, _: Role) -> Box<dyn Loan + '_> {
        Box::new(&*self)
    }
}

impl Held for Number {
    fn lend(&mut self, _: Role) -> Box<dyn Loan + '_> {
        Box::new(*self)
    }
}

fn hold<T: Element>(device: &Device, role: Role, values: &Array, placement: Placement) -> Result<Box<dyn Held>> {
    Ok(match role {
        Role::Number => Box::new(T::from_f64(values.values[0]).to_number()),
        Role::Sparse => Box::new(device.sparse(&values.elements::<T>(), &values.shape[..])?),
        Role::Out => Box::new(Guarded::<T>::output(device, &values.shape, placement)?),
        Role::In | Role::InOut => Box::new(Guarded::<T>::input(device, values, placement)?),
    })
}

impl Case {
    /// Runs this twice. Returns how closely the results were checked, or else what is wrong, with the graph and its plan.
    pub fn verify(&self, device: &Device) -> Result<Coverage, String> {
        let mut random = Random::new(self.seed);
        // With few processors, a persistent block takes several tiles even of a small problem.
        let device = &if random.0.random_bool(0.5) { device.with_processors(4) } else { device.clone() };
        let (kernel, plan) =
            caught(|| self.scheduled(device, &mut random)).map_err(|what| format!("{what}\n{self}"))?;
        let launch = |arguments: &mut [Argument]| kernel.launch(device, arguments).and_then(|()| device.synchronize());
        let run = || caught(|| Ok(self.with_arguments(device, launch)?.1));
        run()
            .and_then(|found| self.judge(device.target(), &found, &run()?))
            .map_err(|what| format!("{what}\n{self}{:?}\n{plan}", kernel.graph().pins))
    }

    /// More often than not, the kernel under a random schedule that the planner accepts.
    fn scheduled(&self, device: &Device, random: &mut Random) -> Result<(Kernel, Plan)> {
        let schedule = |arguments: &mut [Argument]| {
            let kernel = Kernel::new(self.graph.clone());
            let plan = kernel.plan_for(device, arguments)?;
            let attempts = if device.target() != Target::Cpu && random.0.random_bool(0.6) { 8 } else { 0 };
            let is_chained = plan.to_string().contains("chained");
            let alternatives = kernel.planner().alternatives(&self.problem(device.target())?)?;
            for _ in 0..attempts {
                let pinned = kernel.with_pipeline(match is_chained {
                    true => random_chain_pipeline(device.target(), random),
                    false => random_pipeline(&alternatives, device.target(), random),
                });
                match pinned.plan_for(device, arguments) {
                    Err(Error::Plan(PlanError::InvalidPipeline(_))) => continue,
                    planned => return Ok((pinned, planned?)),
                }
            }
            Ok((kernel, plan))
        };
        Ok(self.with_arguments(device, schedule)?.0)
    }

    /// What `call` makes of fresh arguments, and what each store's output then holds.
    fn with_arguments<R>(
        &self,
        device: &Device,
        call: impl FnOnce(&mut [Argument]) -> Result<R>,
    ) -> Result<(R, Vec<Vec<Number>>)> {
        let parameters = &self.graph.parameters;
        let held = parameters.iter().zip(&self.inputs).map(|(parameter, (values, placement))| {
            with_element!(parameter.element, T => hold::<T>(device, parameter.role, values, *placement))
        });
        let mut held = held.collect::<Result<Vec<_>>>()?;
        let mut lent: Vec<_> =
            held.iter_mut().zip(parameters).map(|(held, parameter)| held.lend(parameter.role)).collect();
        let arguments = lent.iter_mut().zip(parameters).map(|(lent, parameter)| lent.argument(parameter.role));
        let result = call(&mut arguments.collect::<Vec<_>>())?;
        drop(lent);
        Ok((result, self.graph.stores.iter().map(|store| held[store.parameter].contents()).collect::<Result<_>>()?))
    }
}

/// What `action` gives, with an error or a panic as its message.
fn caught<R>(action: impl FnOnce() -> Result<R>) -> Result<R, String> {
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(payload) => Err(format!("it panicked: {}", payload.downcast_ref::<String>().map_or("", String::as_str))),
    }
}

/// One of the planner's own `alternatives` for each product, or any tile.
fn random_pipeline(alternatives: &[Vec<Pipeline>], target: Target, random: &mut Random) -> Pipeline {
    let random = &mut random.0;
    if let Some(&alternative) = alternatives.concat().choose(random).filter(|_| random.random_bool(0.7)) {
        return alternative;
    }
    let choices: [&[u32]; 6] = [
        &[16, 32, 64, 128, 128, 256],
        &[16, 32, 64, 128, 192, 256],
        &[16, 32, 64, 64, 128, 256],
        &[0, 0, 2, 3, 4],
        &[1, 1, 2],
        &[1, 1, 2],
    ];
    let [rows, columns, depth, stages, down, across] =
        choices.map(|choices| choices[random.random_range(..choices.len())]);
    let mut pipeline = Pipeline::on(target).tile([rows, columns, depth]);
    if alternatives.is_empty() {
        return Pipeline::on(target).transpose().tile([rows, columns, 0]);
    }
    pipeline.stages = Some(stages).filter(|&stages| stages > 0);
    pipeline.cluster = Some([down, across]).filter(|_| target == Target::Sm90);
    pipeline
}

/// Any block of keys and any number of their parts, or now and then a tile, which takes the chain apart.
fn random_chain_pipeline(target: Target, random: &mut Random) -> Pipeline {
    if random.0.random_bool(0.15) {
        return Pipeline::on(target).tile([128, 128, 64]);
    }
    let mut any = |choices: &[u32]| choices.choose(&mut random.0).copied().filter(|&choice| choice > 0);
    let mut pipeline = Pipeline::on(target);
    pipeline.rows = any(&[0, 128, 192, 192]).filter(|_| target == Target::Sm90);
    pipeline.keys = any(&[0, 0, 32, 64, 64, 128]);
    pipeline.stages = any(&[0, 0, 2, 3]).filter(|_| target == Target::Sm90);
    pipeline.splits = any(&[0, 1, 2, 3, 7]);
    pipeline
}
