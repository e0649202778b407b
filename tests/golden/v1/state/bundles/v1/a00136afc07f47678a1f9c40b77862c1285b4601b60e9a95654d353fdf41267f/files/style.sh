test -d "$1"
