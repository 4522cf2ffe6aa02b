//! What an init says of its member while etcd has the peer port.
