//! What plain etcd accepts, the init accepts, and no more.

mod certificates;
mod config_files;
mod listeners;
mod surroundings;
