# claim takes the machine for as long as descriptor 9 stays open, or exits with status 75.
# The lock is a folder because every user can open one, whoever made it.
claim() {
	for tool in awk flock setsid tar tee timeout; do
		command -v $tool >/dev/null || { echo "the runner has no $tool" >&2; exit 1; }
	done
	lock=${TMPDIR:-/tmp}/paddock-bench.lock
	[ -d "$lock" ] || mkdir -p -m 755 "$lock"
	exec 9<"$lock"
	flock -w 1 9 || exit 75
}
