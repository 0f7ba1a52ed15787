//! Black-box tests of the router. They are one program, so that they can share one broker.

mod admin;
mod authoring;
mod bad_modules;
mod builtins;
mod config;
mod delivery;
mod demo;
mod destinations;
mod diff;
mod exactly_once;
mod hooks;
mod input;
mod outages;
mod probation;
mod registry;
mod rejections;
mod releases;
mod reload;
mod security;
mod startup;
mod stdio;
mod whole_records;
