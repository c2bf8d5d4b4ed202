//! Trains differentiable models directly on relational tables.
