//! Replaces `#[test]` in `tests/e2e`, whose harness can mark a test as ignored at run time.

use proc_macro::{TokenStream, TokenTree};

/// Passes the function to `register_test!`, in `tests/e2e/support/harness.rs`.
#[proc_macro_attribute]
pub fn test(_arguments: TokenStream, function: TokenStream) -> TokenStream {
    let mut invocation: TokenStream = "crate::support::harness::register_test!".parse().unwrap();
    let body = proc_macro::Group::new(proc_macro::Delimiter::Brace, function);
    invocation.extend([TokenTree::Group(body)]);
    invocation
}
