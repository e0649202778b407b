#!/bin/sh
# Runs the next program of this name on PATH, with the reporter added to the caller's variables.
# `src/wrapper.rs` replaces the placeholders.

# Prints the list $1, whose separator is $2, without the entry $3.
remove_entry() {
  list=$2$1$2
  while case $list in *"$2$3$2"*) true ;; *) false ;; esac; do
    list=${list%%"$2$3$2"*}$2${list#*"$2$3$2"}
  done
  list=${list#"$2"}
  printf %s "${list%"$2"}"
}

# A version manager's shim searches PATH again, and must not find this file.
PATH=$(remove_entry "$PATH" : @WRAPPER_DIRECTORY@)

if [ -z "$DONEGATE_TEST_RUN" ]; then
  case @KIND@:" $* $NODE_OPTIONS " in
    # The permission model denies reading the preload.
    node:*" --permission "* | node:*" --experimental-permission "*)
      NODE_OPTIONS=$(remove_entry "$NODE_OPTIONS" " " @ENTRY@)
      [ -n "$NODE_OPTIONS" ] || unset NODE_OPTIONS
      ;;
    node:*@ENTRY@*) ;;
    node:*) export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }"@ENTRY@ ;;
    # Cargo rejects a repeated or conflicting option.
    cargo:*fail-fast* | cargo:*" --max-fail"* | cargo:*" --no-run "* | cargo:*" --ff "* | cargo:*" --nff "*) ;;
    cargo:*)
      subcommand=
      for argument; do
        shift
        set -- "$@" "$argument"
        case $argument in [-+]*) continue ;; esac
        subcommand=$subcommand/$argument
        case $subcommand in /test | /t | /nextest/run | /nextest/r) set -- "$@" --no-fail-fast ;; esac
      done
      ;;
    python:* | launcher:*" pytest "* | launcher:*" unittest "*)
      export PYTHONPATH=@ENTRY@"${PYTHONPATH:+:$PYTHONPATH}"
      ;;
  esac
fi
exec @PROGRAM@ "$@"
