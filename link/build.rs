//! Links the two programs that run flows, so that a worker maps little of its executable.
//!
//! The kernel maps 64 KiB or more around each function that runs, and flows run a small part of the code. So the
//! functions that they do run are put side by side. `make hot-functions` lists them; a stale list only costs memory.

use std::{collections::HashSet, env, fs, path::Path, process::Command};

const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");
/// What runs at every start and cannot be listed: constructors, assembly, and code for instructions that callgrind lacks.
const UNLISTED: &str = "*(.text.startup* .text.*x86_sha*) *sha256-*(.text) *cpuid*(.text) *rdrand*(.text)";

fn main() {
    println!("cargo::rerun-if-changed=../link");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_for_this_linux = variable("TARGET").ends_with("-linux-gnu") && variable("TARGET") == variable("HOST");
    // mold and gold read no such script.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("-ld");
    if variable("PROFILE") != "release" || !is_for_this_linux || has_own_linker {
        return;
    }
    let script = Path::new(&variable("OUT_DIR")).join("hot.ld");
    fs::write(&script, linker_script()).expect("OUT_DIR can be written");
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    // Otherwise the loader reads two megabytes of them at every start.
    if reads_packed_relocations() == Some(true) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// A Rust symbol ends in a hash that changes with the compiler and the dependencies. So after the exact names come the
/// same with any hash, which also brings in the unused instances of generic functions.
fn linker_script() -> String {
    let mut seen = HashSet::new();
    let any_hash = HOT_FUNCTIONS.lines().filter_map(|name| Some(format!("{}17h*", name.rsplit_once("17h")?.0)));
    let names = HOT_FUNCTIONS.lines().map(str::to_owned).chain(any_hash).filter(|name| seen.insert(name.clone()));
    let sections: String = names.map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
    format!("SECTIONS {{ .text.hot : {{ {UNLISTED}\n{sections}}} }} INSERT BEFORE .text;\n")
}

fn reads_packed_relocations() -> Option<bool> {
    let version = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    Some(version.trim().split('.').nth(1)?.parse::<u32>().ok()? >= 36)
}
