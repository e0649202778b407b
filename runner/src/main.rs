fn main() -> std::process::ExitCode {
    donegate_host::init_logging();
    donegate::cli::main()
}
