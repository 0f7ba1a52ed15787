//! The routers of one group, kept running as a supervisor would keep them.

use std::time::Instant;

use wasm_router_tests::{Running, until};

use crate::job::Job;

pub struct Fleet<'a> {
    job: &'a Job,
    members: Vec<Member>,
    leaving: Vec<Running>,
    /// Routers that stopped by themselves once they were routing, or did not stop cleanly when asked.
    failures: u32,
    /// Those of the routers that have ended.
    logs: Vec<String>,
}

struct Member {
    running: Running,
    frozen_until: Option<Instant>,
}

impl<'a> Fleet<'a> {
    pub fn new(job: &'a Job) -> Self {
        let mut fleet = Self { job, members: Vec::new(), leaving: Vec::new(), failures: 0, logs: Vec::new() };
        (0..2).for_each(|_| fleet.grow());
        fleet
    }

    fn grow(&mut self) {
        self.members.push(Member { running: self.job.router(self.members.len()).spawn(), frozen_until: None });
    }

    pub fn tend(&mut self) {
        for (index, member) in self.members.iter_mut().enumerate() {
            if member.frozen_until.take_if(|until| Instant::now() >= *until).is_some() {
                member.running.signal("CONT");
            }
            if member.running.has_exited() {
                let log = std::mem::replace(&mut member.running, self.job.router(index).spawn()).log();
                // At start, a cluster that is not whole is an error by design.
                self.failures += u32::from(log.contains(" routing "));
                eprintln!("router {index} has stopped:\n{}", last_lines(&log));
                self.logs.push(log);
            }
        }
        for finished in self.leaving.extract_if(.., Running::has_exited).map(Running::wait) {
            if finished.status != Some(0) {
                self.failures += 1;
                eprintln!("a router did not stop cleanly:\n{}", last_lines(&finished.log));
            }
            self.logs.push(finished.log);
        }
    }

    /// One that is awake and has begun to route. `draw` chooses among them.
    fn victim(&mut self, draw: usize) -> usize {
        wasm_router_tests::eventually("a router that is routing", || {
            self.tend();
            let count = self.members.len();
            let is_routing =
                |member: &Member| member.frozen_until.is_none() && member.running.log().contains(" assigned `");
            (0..count).map(|step| (draw + step) % count).find(|&index| is_routing(&self.members[index]))
        })
    }

    pub fn kill(&mut self, draw: usize) -> usize {
        let index = self.victim(draw);
        self.members[index].running.signal("KILL");
        self.logs.push(std::mem::replace(&mut self.members[index].running, self.job.router(index).spawn()).log());
        index
    }

    pub fn freeze(&mut self, draw: usize, until: Instant) -> usize {
        let index = self.victim(draw);
        self.members[index].running.signal("STOP");
        self.members[index].frozen_until = Some(until);
        index
    }

    /// Returns how many there are now.
    pub fn join_or_leave(&mut self) -> usize {
        if self.members.len() == 2 {
            self.grow()
        } else {
            self.dismiss_last()
        }
        self.members.len()
    }

    fn dismiss_last(&mut self) {
        if let Some(Member { running, .. }) = self.members.pop() {
            ["CONT", "TERM"].iter().for_each(|signal| running.signal(signal));
            self.leaving.push(running);
        }
    }

    pub fn last_lines(&self) -> String {
        let logs = self.members.iter().map(|member| last_lines(&member.running.log()));
        logs.enumerate().map(|(index, lines)| format!("router {index}:\n{lines}\n")).collect()
    }

    /// The batches that the routers which are running have forwarded, and those that they have built.
    pub fn batches(&mut self) -> [f64; 2] {
        until("every router to be awake", || {
            self.tend();
            self.members.iter().all(|member| member.frozen_until.is_none())
        });
        let sum = |metric| self.members.iter().map(|member| member.running.metric(metric)).sum();
        ["router_batches_forwarded_total", "router_batches_encoded_total"].map(sum)
    }

    /// Returns how many routers failed in the whole run, and the log of every router.
    pub fn stop(mut self) -> (u32, Vec<String>) {
        while !self.members.is_empty() {
            self.dismiss_last();
        }
        until("the routers to stop", || {
            self.tend();
            self.leaving.is_empty()
        });
        (self.failures, self.logs)
    }
}

fn last_lines(log: &str) -> String {
    let lines: Vec<_> =
        log.lines().filter(|line| !line.contains("dead letter: ") && !line.contains(" version ")).collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}
