//! The `vastfft` command.

fn main() -> std::process::ExitCode {
    vastfft::internal::main()
}
