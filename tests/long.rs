//! The tests that take minutes. They are one program so that the languages compile while the faults wait.

mod faults;
mod languages;
mod tutorial;
