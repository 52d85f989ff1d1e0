//! Every benchmarked workload, compiled for Hopper at its real size.

use std::process::Command;

use tile_runtime::compile::Binary;
use tile_runtime::element::ElementType;
use tile_runtime::plan::Plan;
use tile_runtime::{Result, Target};
use tile_support::harness::{Trial, nvrtc, require, trial};
use tile_support::workloads::{CHAINED_SUITES, MAIN_SUITES, OPERAND_SUITES, Workload, suite};

pub fn trials() -> Vec<Trial> {
    let names = MAIN_SUITES
        .iter()
        .chain(CHAINED_SUITES)
        .chain(OPERAND_SUITES)
        .flat_map(|name| suite(name).expect("it is a suite"));
    let compile = |name: String| {
        let workload = Workload::named(&name).unwrap();
        check(&workload.kernel.plan_with(&workload.problem(Target::Sm90, Target::Sm90.limits()))?)
    };
    names.map(|name| trial(format!("hopper::{}", name.replace([' ', '/'], "_")), move || compile(name))).collect()
}

/// Compiles each launch, and panics if one spills, or multiplies narrow operands without wgmma.
pub fn check(plan: &Plan) -> Result<()> {
    let compiler = nvrtc("sm_90a");
    assert!(!plan.launches().is_empty());
    for launch in plan.launches() {
        let kernel = launch.kernel.as_ref().expect("a GPU plan has source");
        let binary = compiler.compile(kernel)?;
        let entry = &kernel.entry;
        check_speed(&binary, plan);

        let mut operands = launch.program().accumulators.iter().flat_map(|sum| &sum.products).map(|p| p.left.element);
        let only_adds_parts = launch.details().iter().any(|(_, text)| text.contains("the parts of"));
        if !only_adds_parts && operands.any(|element| element.is_narrow_float() || element == ElementType::I8) {
            assert!(disassemble(&binary).contains("GMMA"), "{entry} has no wgmma:\n{plan}");
        }
    }
    Ok(())
}

/// Panics if the compiler spilled registers or serialised wgmma in a launch of `plan`.
pub fn check_speed(binary: &Binary, plan: &Plan) {
    assert_eq!(binary.spill_bytes(), Some(0), "a launch spills:\n{plan}\n{}", binary.log());
    assert!(!binary.serialises_wgmma(), "{plan}\n{}", binary.log());
}

fn disassemble(binary: &Binary) -> String {
    let cubin = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&cubin, binary.code()).unwrap();
    let output = Command::new("nvdisasm").arg("--print-code").arg(cubin.path()).output();
    String::from_utf8_lossy(&require(output.map_err(|error| format!("nvdisasm: {error}"))).stdout).into()
}
