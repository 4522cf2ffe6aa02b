//! A data volume that stops answering.
