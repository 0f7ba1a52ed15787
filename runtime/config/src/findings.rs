//! Collects what is wrong with a config, so that one pass can report it all.
//!
//! A part that cannot be read is set aside. What then seems to be missing is not reported as well.

use std::cell::RefCell;

use router_core::Problem;

use super::node::{Node, Value};

#[derive(Default)]
pub struct Findings {
    problems: RefCell<Vec<Problem>>,
    spoilt: RefCell<Vec<Vec<String>>>,
}

impl Findings {
    pub fn report(&self, problem: Problem) {
        let mut problems = self.problems.borrow_mut();
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    /// Reports a part unless an earlier problem explains it, and takes it out of the tree.
    pub fn set_aside(&self, node: &mut Node, path: &[String], problem: Problem) {
        if !self.touches(path) {
            self.report(problem);
        }
        node.value = Value::Spoilt;
        self.excuse(path.to_vec());
    }

    pub fn excuse(&self, path: Vec<String>) {
        self.spoilt.borrow_mut().push(path);
    }

    /// Whether something at, inside or around this path was set aside.
    pub fn touches(&self, path: &[impl AsRef<str>]) -> bool {
        self.spoilt.borrow().iter().any(|spoilt| spoilt.iter().zip(path).all(|(a, b)| a == b.as_ref()))
    }

    pub fn count(&self) -> usize {
        self.problems.borrow().len()
    }

    pub fn into_problems(self) -> Vec<Problem> {
        self.problems.into_inner()
    }
}
