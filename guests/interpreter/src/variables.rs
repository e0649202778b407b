//! Variables with a special meaning to bash or to a tool.

/// Whether a value for `name` changes what bash or a compiled tool does in ways not modelled here.
pub fn affects_tool_behavior(name: &str) -> bool {
    let names = "BASH_COMPAT BASH_ENV BASHOPTS CDPATH EXECIGNORE GLOBIGNORE GLOBSORT GREP_OPTIONS \
        LD_PRELOAD LOCPATH POSIXLY_CORRECT POSIX_PEDANTIC QUOTING_STYLE RIPGREP_CONFIG_PATH SHELLOPTS \
        _POSIX2_VERSION";
    name.starts_with("BASH_FUNC_") || contains_word(names, name)
}

/// Whether bash gives `name` a value of its own, or it or a tool reacts when a script sets it.
pub fn is_special(name: &str) -> bool {
    let names = "_ COLUMNS COPROC DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HOME \
        HOSTNAME HOSTTYPE IFS LANG LANGUAGE LINENO LINES MACHTYPE OLDPWD OPTERR OPTIND OSTYPE PATH \
        PIPESTATUS PPID PS1 PS2 PS4 PWD RANDOM SECONDS SHELL SHLVL SRANDOM TERM UID";
    let prefixes = ["BASH", "COMP_", "GIT_CONFIG", "HIST", "LC_", "XDG_CONFIG"];
    affects_tool_behavior(name)
        || contains_word(names, name)
        || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether the space-separated list `names` contains `name`.
pub fn contains_word(names: &str, name: &str) -> bool {
    names.split(' ').any(|candidate| candidate == name)
}
