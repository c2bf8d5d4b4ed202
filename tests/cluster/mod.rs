//! Training on workers, and through crashes. Whatever happens on the way, the fingerprint is the embedded run's.

mod bad_input;
mod checkpoints;
mod children;
mod crashes;
mod division;
mod inference;
mod namespaces;
mod paths;
mod relations;
mod same_bits;
mod site;
mod slow_link;
mod strata;
mod warehouse;

pub use self::site::private_address;
