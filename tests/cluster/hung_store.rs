//! A snapshot store that stops answering.
