//! The `feedline` command.

fn main() -> std::process::ExitCode {
    feedline_cli::main(std::env::args_os()).into()
}
