//! The librdkafka calls that the rdkafka crate lacks, or makes at a cost for each record.
//!
//! All of the router's unsafe code is here. Every handle keeps its client alive, because librdkafka
//! must be destroyed last.
#![allow(unsafe_code)]

mod control;
mod members;
mod producing;
mod queue;

use std::ffi::{CStr, CString, c_char};

pub use control::{Membership, TopicDescription, describe, member_assignments, set_token};
pub use members::{Member, members};
pub use producing::{Report, TopicHandle, pause, resume};
pub use queue::{Message, Queue};
use router_core::Topic;

fn c_name(topic: &Topic) -> CString {
    CString::new(topic.as_str()).unwrap_or_default()
}

/// # Safety
/// `text` is null, or a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: as the caller promised.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}
