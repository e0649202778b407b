# Reads a package's test files, then its verbose output. Writes the results to the file $RESULTS,
# and prints the output as it is without -test.v.

!is_output {
  for (rest = $0; match(rest, /func +(Test|Example|Fuzz)[^ (]*/); rest = substr(rest, RSTART + RLENGTH)) {
    name = substr(rest, RSTART, RLENGTH)
    sub(/^func +/, "", name)
    files[name] = ENVIRON["PACKAGE"] substr(FILENAME, 2)
  }
  next
}

function get_root(name) {
  sub(/\/.*/, "", name)
  return name
}

function write_record(text) {
  print text > ENVIRON["RESULTS"]
}

# Adds the name of each ancestor of the test `name` to `set`.
function add_ancestors(name, set) {
  while (sub(/\/[^\/]*$/, "", name)) set[name] = 1
}

# With -json, a control character precedes each line of the testing package.
{ gsub(/\026/, "") }

/^=== (RUN|PAUSE|CONT|NAME)( |$)/ {
  current = $3
  if (!has_started++) write_record("start")
  next
}

match($0, / *--- (PASS|FAIL|SKIP): [^ ]+ \([0-9.]+s\)$/) {
  split(substr($0, RSTART), words, " ")
  name = words[3]
  if (get_root(name) in files) {
    status = words[2] == "PASS:" ? "passed" : words[2] == "SKIP:" ? "skipped" : "failed"
    names[++result_count] = name
    statuses[result_count] = status
    add_ancestors(name, parents)
    if (status == "failed") {
      print
      indent = substr($0, RSTART, index(substr($0, RSTART), "-") - 1)
      for (number = 1; number <= log_counts[name]; number++) print indent logs[name, number]
    } else {
      printf "%s", substr($0, 1, RSTART - 1)
    }
    for (; log_counts[name] > 0; log_counts[name]--) delete logs[name, log_counts[name]]
    is_log = 0
    next
  }
}

{ is_log = current != "" && (/^    [^ ]+:[0-9]+: / || is_log && /^        /) }

is_log {
  logs[current, ++log_counts[current]] = $0
  next
}

/^(PASS|FAIL)$/ { verdict = $0 }

{
  print
  fflush()
}

END {
  for (number = 1; number <= result_count; number++) {
    if (statuses[number] == "passed" && !(names[number] in parents)) add_ancestors(names[number], passing_parents)
  }
  for (number = 1; number <= result_count; number++) {
    name = names[number]
    status = statuses[number]
    # In a package that passed, a test's child process printed this failure.
    if (status == "failed" && verdict == "PASS") continue
    if (status == "passed" && (name in parents) && !(name in passing_parents)) status = "skipped"
    write_record(status " " files[get_root(name)] "::" name)
  }
  if (verdict != "") write_record("end")
}
