# Shared by the examples. It moves to a scratch folder that holds the example
# files, and defines "show", which prints a command before running it.
set -eu

binary=$(command -v "${1:-graft}") || { echo "graft not found: build it with make, and pass bin/graft" >&2; exit 1; }
binary=$(cd "$(dirname "$binary")" && pwd)/$(basename "$binary")
graft() { "$binary" "$@"; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")"/*.csv "$scratch"
cd "$scratch"

show() {
	printf '\n$'
	for word; do
		case $word in
		*" "*) printf ' "%s"' "$word" ;;
		*) printf ' %s' "$word" ;;
		esac
	done
	printf '\n'
	"$@"
}
