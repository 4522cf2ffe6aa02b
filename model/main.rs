//! Checks the product's own `protocol` over every interleaving of a bounded number of faults. Any peer may stay silent
//! in any round, at no cost to that bound.
//!
//! - `world` is the state of a cluster's machines, and `steps` is all that can happen to it.
//! - `adapter` puts that state to the product's functions. The model decides nothing in the product's place.
//! - `properties` and `liveness` say what must hold, and `check` searches a `scenario` for a state where it does not.
//! - `quick` and `long` are the searches. `gaps` pins the counterexamples that the product is known to have, and
//!   `path` follows one that is given step by step.
//! - `identity` is a second, coarser model, in which addresses, names and lists can be wrong.
//! - `local` and `ranking` check decisions that one member makes at one moment, so they need no interleavings.
//! - `mutants` switches each rule off in turn, to show that some check needs it.

/// The product's macro of this name is just `$with`. A rule that `mutants` does not list fails to compile here.
macro_rules! rule {
    ($name:ident, $with:expr, without: $without:expr) => {
        if crate::mutants::is_off(crate::mutants::Rule::$name) { $without } else { $with }
    };
}

// The product's own build lints and formats this code, and uses all of it.
#[allow(unused, clippy::all)]
#[rustfmt::skip]
#[path = "../src/protocol/mod.rs"]
mod protocol;

mod adapter;
mod check;
mod gaps;
mod identity;
mod liveness;
mod local;
mod long;
mod memo;
mod mutants;
mod path;
mod properties;
mod quick;
mod ranking;
mod scenario;
mod set;
mod steps;
mod world;
