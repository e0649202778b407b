# Turns the JSON of `donegate check` into workflow commands. $prefix is the path from the
# repository's root to the checks' directory.

def escape_message: gsub("%"; "%25") | gsub("\r"; "%0D") | gsub("\n"; "%0A");
def escape_property: tostring | escape_message | gsub(":"; "%3A") | gsub(","; "%2C");

def format_annotation($level; $properties):
  ($properties | to_entries | map(select(.value != null) | "\(.key)=\(.value | escape_property)")) as $pairs
  | "::\($level) \($pairs | join(","))::\(.message | escape_message)";

def format_title: "donegate: \(.subject)" | rtrimstr(": ");

(.error // empty | format_annotation("error"; {title: "donegate"})),
(.violations[]? | format_annotation("error"; {title: format_title})),
(
  .checks[]?
  | (if .required and .status != "pass" then "error" else "warning" end) as $level
  | "donegate: check \(.id)" as $title
  | .findings[]?
  | (.path | if . then $prefix + sub("^\\.?/"; "") else null end) as $file
  | format_annotation($level; {title: $title, file: $file, line: .line})
),
(.warnings[]? | format_annotation("warning"; {title: format_title}))
