fn main() {
    etcd_init::cli::main()
}
