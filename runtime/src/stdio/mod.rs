//! Records on stdin and stdout.

mod reader;
mod records;
mod sink;
mod source;

pub use records::write_record;
pub use sink::StdoutSink;
pub use source::StdinSource;
