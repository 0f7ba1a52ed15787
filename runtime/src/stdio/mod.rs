//! Records on stdin and stdout.

mod closed;
mod reader;
mod records;
mod sink;
mod source;

pub use closed::was_stdout_closed;
pub use records::write_record;
pub use sink::StdoutSink;
pub use source::StdinSource;
