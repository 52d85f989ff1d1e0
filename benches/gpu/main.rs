//! Times the ready-made kernels on an NVIDIA card, beside cuBLAS. `cargo bench --bench gpu -- --help` has the options.

mod cublas;
mod pins;
mod report;
mod rotation;
mod survey;
mod timing;

use std::error::Error;
use std::hint::black_box;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use cublas::Cublas;
use pins::Pin;
use rayon::prelude::*;
use report::{Report, Row, Timed};
use rotation::Rotation;
use tile_runtime::plan::Plan;
use tile_runtime::{Device, Kernel, Target};
use tile_support::workloads::{CHAINED_SUITES, MAIN_SUITES, OPERAND_SUITES, OTHER_SUITES, Workload, suite};
use timing::Method;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The most work that is queued to time the host. The first few calls after a pause are slower than the rest.
const HOST_TIMING_MICROSECONDS: f64 = 30_000.0;
/// The workload by which recorded times are scaled to this card.
const CALIBRATION: &str = "gemm 4096x4096x4096";

#[derive(Parser)]
#[command(about = "Times the ready-made kernels on an NVIDIA card, beside cuBLAS")]
#[command(after_help = format!("Main suites: {}\nOther suites: {}", MAIN_SUITES.join(" "), [CHAINED_SUITES, OPERAND_SUITES, OTHER_SUITES].concat().join(" ")))]
struct Options {
    /// Suites, whole workloads of any shape ("gemm 100x200x304 float16 w_transposed"), or parts of the names in the
    /// main suites, which all run by default
    workloads: Vec<String>,
    /// Also times this pipeline, as in "128x192x64,stages=4,cluster=2x1,pingpong"; "a|b" tries both
    #[arg(long)]
    pin: Vec<String>,
    /// A file with a pin on each line
    #[arg(long)]
    pins: Option<PathBuf>,
    /// Also times this many of the schedules that the planner ranks next, as the tuner would
    #[arg(long, default_value_t = 0)]
    alternatives: usize,
    /// Three short replays with short pauses, for sweeps; not comparable with recorded times
    #[arg(long)]
    quick: bool,
    /// Does not time cuBLAS
    #[arg(long)]
    no_cublas: bool,
    /// Uses the Sm80 pipeline on a Hopper card
    #[arg(long)]
    sm80: bool,
    /// Turns programmatic dependent launch off
    #[arg(long)]
    no_dependent_launch: bool,
    /// Compiles one kernel at a time, so that first calls are not slowed by each other
    #[arg(long)]
    serial: bool,
    /// Prints each workload's schedule
    #[arg(long)]
    plans: bool,
    /// A CSV of peers' recorded times, to be scaled by cuBLAS's time at 4096³ on this card
    #[arg(long)]
    peers: Option<PathBuf>,
    /// Where to write the results
    #[arg(long)]
    csv: Option<PathBuf>,
    /// Does nothing but time many schedules of other shapes, for the cost models, and add them to this file
    #[arg(long)]
    survey: Option<PathBuf>,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

/// A workload's kernel under one schedule, compiled.
struct Variant {
    label: String,
    kernel: Kernel,
    plan: Plan,
    compile_time: Duration,
}

impl Variant {
    fn compile(device: &Device, workload: &Workload, pin: Option<&Pin>) -> Result<Self> {
        let kernel = pin.map_or_else(|| workload.kernel.clone(), |pin| workload.kernel.with_pipeline(pin.pipeline));
        let plan = kernel.plan_with(&workload.problem(device.target(), device.limits()))?;
        // The first launch plans for itself, so planning is counted there.
        let began = Instant::now();
        device.load(&plan)?;
        let label = pin.map_or("default", |pin| &pin.text).into();
        Ok(Self { label, kernel, plan, compile_time: began.elapsed() })
    }
}

/// The workloads that the command line names, each with its suite.
fn select(names: &[String]) -> Result<Vec<(&'static str, Workload)>> {
    let members = |name: &'static str| suite(name).into_iter().flatten().map(move |workload| (name, workload));
    let defaults = || MAIN_SUITES.iter().flat_map(|name| members(name));
    let mut chosen: Vec<_> = if names.is_empty() { defaults().collect() } else { Vec::new() };
    for name in names {
        let matching: Vec<_> = match MAIN_SUITES
            .iter()
            .chain(CHAINED_SUITES)
            .chain(OPERAND_SUITES)
            .chain(OTHER_SUITES)
            .find(|suite| *suite == name)
        {
            Some(suite) => members(suite).collect(),
            None if Workload::named(name).is_ok() => defaults().filter(|(_, known)| known == name).collect(),
            None => defaults().filter(|(_, known)| known.contains(name)).collect(),
        };
        chosen.extend(matching.is_empty().then(|| ("custom", name.clone())));
        chosen.extend(matching);
    }
    chosen.into_iter().map(|(suite, name)| Ok((suite, Workload::named(&name)?))).collect()
}

struct Bench {
    device: Device,
    method: Method,
    cublas: Option<Cublas>,
}

impl Bench {
    /// Times each variant, and cuBLAS where it does the same job, interleaved.
    fn measure(&self, workload: &Workload, variants: &[Variant]) -> Result<(Vec<Timed>, Option<Timed>)> {
        let mut rotation = Rotation::new(&self.device, workload, self.method.burst_microseconds)?;
        let (mut graphs, mut kept) = (Vec::new(), Vec::new());
        for variant in variants {
            let mut prepared = rotation.call(0, |arguments| variant.kernel.prepare(&self.device, arguments))?;
            graphs.push(rotation.capture(|rotation, call| Ok(rotation.call(call, |args| prepared.launch(args))?))?);
            kept.push(prepared);
        }
        let peer = self.cublas.as_ref().filter(|_| workload.name.starts_with("gemm "));
        if let Some(cublas) = peer {
            let product = cublas.product(workload)?;
            // Its first call loads code, which a capture must not.
            product.launch(rotation.addresses(0))?;
            graphs.push(rotation.capture(|rotation, call| product.launch(rotation.addresses(call)))?);
        }
        let mut times = self.method.time(&mut rotation, &graphs)?;
        let cublas = peer.and_then(|_| times.pop());
        Ok((times, cublas))
    }

    /// The seconds of a first call, compiling included, and the host's microseconds for each later one.
    fn host_times(&self, workload: &Workload, variant: &Variant) -> Result<(f64, f64)> {
        let mut rotation = Rotation::single(&self.device, workload)?;
        let calls = (HOST_TIMING_MICROSECONDS / workload.floor_microseconds()).clamp(3.0, 201.0) as usize;
        let mut seconds = rotation.call(0, |arguments| {
            self.device.synchronize()?;
            let timed = |_| {
                let began = Instant::now();
                variant.kernel.launch(&self.device, black_box(&mut *arguments)).map(|()| began.elapsed().as_secs_f64())
            };
            (0..calls).map(timed).collect::<tile_runtime::Result<Vec<_>>>()
        })?;
        Ok((variant.compile_time.as_secs_f64() + seconds[0], 1e6 * tile_support::median(&mut seconds[1..])))
    }

    /// The time of the workload's product with no epilogue.
    fn bare_product(&self, workload: &Workload) -> Result<Timed> {
        let [m, n, k] = workload.product.ok_or("it has no product")?;
        let bare = Workload::named(&format!("gemm {m}x{n}x{k}"))?;
        Ok(self.measure(&bare, &[Variant::compile(&self.device, &bare, None)?])?.0.remove(0))
    }

    fn row(&self, suite: &'static str, workload: &Workload, variants: Vec<Result<Variant>>) -> Result<Row> {
        let mut variants = variants.into_iter();
        let mut compiled = vec![variants.next().expect("the default comes first")?];
        let mut refused = Vec::new();
        variants.for_each(|variant| variant.map_or_else(|error| refused.push(error.to_string()), |v| compiled.push(v)));

        let (first_call_seconds, host_microseconds) = self.host_times(workload, &compiled[0])?;
        let (times, cublas) = self.measure(workload, &compiled)?;
        let variants = compiled.into_iter().zip(times).map(|(variant, time)| (variant.label, variant.plan, time));
        Ok(Row {
            suite,
            workload: workload.name.clone(),
            floor: workload.floor_microseconds(),
            memory_floor: workload.memory_floor_microseconds(),
            bare_product: (suite == "epilogues").then(|| self.bare_product(workload)).transpose()?,
            variants: variants.collect(),
            refused,
            cublas,
            first_call_seconds,
            host_microseconds,
        })
    }
}

fn run(options: &Options) -> Result<()> {
    let workloads = select(&options.workloads)?;
    let from_file = options.pins.as_ref().map(std::fs::read_to_string).transpose()?.unwrap_or_default();
    let device = Device::cuda(0)?.with_dependent_launch(!options.no_dependent_launch);
    let device = if options.sm80 { device.with_target(Target::Sm80)? } else { device };
    let pins = pins::parse(device.target(), options.pin.iter().map(String::as_str).chain(from_file.lines()))?;
    rotation::keep_freed_memory(&device)?;

    println!("{device:?}, {:?}", device.limits());
    if let Some(path) = &options.survey {
        return survey::run(&device, path);
    }
    println!("compiling {} workloads", workloads.len());
    let compilers = rayon::ThreadPoolBuilder::new().num_threads(usize::from(options.serial)).build()?;
    let compile = |(_, workload): &(_, Workload)| {
        let problem = workload.problem(device.target(), device.limits());
        // If there is no plan, compiling the default says why.
        let ranked = workload.kernel.alternatives(&problem).into_iter().flatten().take(options.alternatives);
        let ranked = ranked.map(Pin::from);
        let schedules: Vec<_> = [None].into_iter().chain(pins.iter().cloned().chain(ranked).map(Some)).collect();
        let compile = |pin: Option<Pin>| Variant::compile(&device, workload, pin.as_ref());
        schedules.into_par_iter().with_max_len(1).map(compile).collect::<Vec<_>>()
    };
    let compiled: Vec<_> = compilers.install(|| workloads.par_iter().with_max_len(1).map(compile).collect());

    let cublas = (!options.no_cublas || options.peers.is_some()).then(|| Cublas::new(&device)).transpose()?;
    let mut bench = Bench { device, method: Method::STANDARD, cublas };
    let mut report = Report::new(options.csv.as_deref(), options.plans)?;
    if let Some(path) = &options.peers {
        let (_, cublas) = bench.measure(&Workload::named(CALIBRATION)?, &[])?;
        report.load_peers(path, CALIBRATION, cublas.ok_or("cuBLAS was not timed")?.microseconds)?;
    }
    bench.cublas.take_if(|_| options.no_cublas);
    bench.method = if options.quick { Method::QUICK } else { Method::STANDARD };

    for (number, ((suite, workload), variants)) in workloads.iter().zip(compiled).enumerate() {
        print!("[{:>2}/{}] {:<36}", number + 1, workloads.len(), workload.name);
        std::io::Write::flush(&mut std::io::stdout())?;
        report.add(bench.row(suite, workload, variants))?;
    }
    report.finish()
}

fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
