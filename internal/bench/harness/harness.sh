# The runner's side of a trial. It is a shell script so that it runs on any architecture with
# nothing installed. Paddock puts claim.sh and the plan ahead of it: the variables id, job, out,
# folder, source_cache, former_cache, format, seconds, max_output, max_result, artifact_bytes and
# artifact_files, and the functions probes, artifacts, round0 and so on. It judges nothing, and
# reports in NUL-ended fields. The trial's own source is in source/, and any baseline's in former/.
#
#   survey       print the machine's facts and the probes' output
#   start ROUND  run its steps, detached; a second call does nothing
#   report WAIT  wait that many seconds for the end, then print the state
#   cancel       end whatever is running

log=$out/output.log

# tree prints the current command's processes: those in its session, those that left the session
# but kept their environment, and all their descendants.
tree() {
	session=
	{ read -r session <"$job/session"; } 2>/dev/null
	marked=$(grep -lszx "PADDOCK_TRIAL=$id" /proc/[0-9]*/environ)
	cat /proc/[0-9]*/stat 2>/dev/null | marked=$marked awk -v session="$session" '
		{ pid = $1; sub(/.*\) /, "") }
		$1 != "Z" {
			parent[pid] = $2
			if ((session != "" && $4 == session) || index(ENVIRON["marked"], "/" pid "/")) ours[pid] = 1
		}
		END {
			do {
				grew = 0
				for (pid in parent) if (!(pid in ours) && parent[pid] in ours) ours[pid] = grew = 1
			} while (grew)
			for (pid in ours) print pid
		}'
}

# sweep kills the tree, and again whatever was born meanwhile.
sweep() {
	rounds=100
	while pids=$(tree) && [ -n "$pids" ] && [ $((rounds -= 1)) -gt 0 ]; do
		kill -KILL $pids 2>/dev/null
	done
}

# halt REASON ends the trial early; the first reason stands. The command may be only about to
# start, so it sweeps until the step is over.
halt() {
	[ -e "$job/halted" ] || echo "$1" >"$job/halted"
	tries=100
	while [ -e "$job/session" ] && [ $((tries -= 1)) -gt 0 ]; do
		sweep
		sleep 0.1
	done
}

# watch copies a command's output to the log, and is also its clock.
watch() {
	room=$((max_output - $(wc -c <"$log") + excused))
	[ $room -gt 0 ] || room=0
	{ timeout "$seconds" tee -a "$log" || [ $? -ne 124 ] || halt timeout; } |
		{ [ "$(head -c $((room + 1)) | wc -c)" -le $room ] || halt flood; }
}

# step TITLE COPY COMMAND... runs a command, and finishes the trial if it fails. Standard output
# also goes to the file COPY, unless that is empty. The command is in the foreground, since a
# shell makes background commands ignore SIGINT.
step() {
	title=$1 copy=$2 stdout=$job/output
	shift 2
	printf %s "$title" >"$job/step"
	: >"$job/session"
	[ ! -e "$job/halted" ] || finish halted
	printf '== %s\n' "$title" >>"$log"
	watch <"$job/output" &
	exec 7>"$job/output"
	if [ -n "$copy" ]; then
		stdout=$job/stdout
		timeout "$seconds" tee "$copy" <"$stdout" >&7 &
	fi
	(
		export PADDOCK_TRIAL="$id"
		exec setsid sh -c 'echo $$ >"$1"; shift; exec "$@"' paddock "$job/session" "$@" \
			</dev/null >"$stdout" 2>&7 7>&- 8>&- 9>&-
	)
	status=$?
	sweep
	rm "$job/session"
	exec 7>&-
	wait
	[ ! -e "$job/halted" ] || finish halted
	[ $status -eq 0 ] || finish "exit $status"
}

# probe NAME COMMAND...
probe() {
	name=$1
	shift
	step "$name" "$job/probe" sh -c 'exec "$@" 2>&1' paddock "$@"
	printf '%s\0%s\0' "$name" "$(head -c 2000 "$job/probe")"
}

# measure REPETITION TITLE COMMAND... leaves the result as one file, whatever the format.
measure() {
	repetition=$1 title=$2 copy=
	shift 2
	rm -rf "$PADDOCK_RESULT" "$CRITERION_HOME"
	[ "$format" != gobench ] || copy=$PADDOCK_RESULT
	step "$title" "$copy" "$@"
	if [ "$format" = criterion ] && [ -d "$CRITERION_HOME" ]; then
		find "$CRITERION_HOME" -path '*/new/benchmark.json' | sort | while IFS= read -r file; do
			cat "$file" "${file%/*}/estimates.json"
		done >"$PADDOCK_RESULT"
	fi
	[ -f "$PADDOCK_RESULT" ] || finish silent
	head -c $((max_result + 1)) "$PADDOCK_RESULT" >"$out/results/$repetition"
}

# keep PATH... copies files, and the files in folders, to the evidence while there is room.
keep() {
	for file; do
		if [ -L "$file" ] || [ -e "$out/artifacts/$file" -a ! -d "$file" ]; then
			continue
		elif [ -d "$file" ]; then
			keep "$file"/*
		elif [ -f "$file" ] && size=$(wc -c <"$file"); then
			if [ $((artifact_files > 0 && size <= artifact_bytes)) = 1 ]; then
				artifact_files=$((artifact_files - 1)) artifact_bytes=$((artifact_bytes - size))
				mkdir -p "$out/artifacts/${file%/*}" && cat "$file" >"$out/artifacts/$file"
			else
				printf '== artifact left out, over the limit: %s\n' "${file#./}" >>"$log"
			fi
		fi
	done
}

# expand FOLDER PATTERN keeps what a pattern matches there. ** stands for any number of folders.
expand() {
	case $2 in
	'**') keep "$1" ;;
	'**'/*)
		expand "$1" "${2#*/}"
		for dir in "$1"/*; do [ -L "$dir" ] || [ ! -d "$dir" ] || expand "$dir" "$2"; done
		;;
	*/*) for dir in "$1"/${2%%/*}; do [ ! -d "$dir" ] || expand "$dir" "${2#*/}"; done ;;
	*) keep "$1"/$2 ;;
	esac
}

# finish ENDING
finish() {
	ending=$1
	[ "$ending" != halted ] || read -r ending <"$job/halted"
	rm -f "$job/session"
	[ ! -d "$job/started0" ] || (IFS= && cd "$job/source/$folder" && artifacts)
	printf %s "$ending" >"$job/ending"
	exit 0
}

# enter holds the lock by which others tell that the job is alive.
enter() {
	exec 8>>"$job/alive"
	flock 8
	export PADDOCK_RESULT="$job/result" CRITERION_HOME="$job/criterion"
}

# turn_to SIDE goes to its folder and cache. What the other side, or an earlier round, has
# printed does not count against it.
turn_to() {
	length=$(wc -c <"$log")
	eval "printed_$side=$((length - excused))"
	side=$1
	eval "excused=\$((length - printed_$side)); export PADDOCK_CACHE=\"\$${side}_cache\""
	mkdir -p "$PADDOCK_CACHE" && cd "$job/$side/$folder" || finish "exit 1"
}
side=none excused=0 printed_source=0 printed_former=0

case $1 in
survey)
	claim
	enter
	mkdir -p "$out/results" && mkfifo "$job/output" "$job/stdout" && : >"$log" || exit
	turn_to source
	echo "$id" >"$former_cache.last"
	chmod 700 "$out"
	printf '%s\0%s\0' \
		architecture "$(uname -m)" \
		cpu "$(grep -E '^(model name|CPU implementer|CPU part)' /proc/cpuinfo | sort -u)" \
		cpus "$(unset OMP_NUM_THREADS OMP_THREAD_LIMIT && nproc)" \
		memory "$(awk '$1 == "MemTotal:" { print int($2 / 1024) " MiB" }' /proc/meminfo)" \
		kernel "$(uname -sr)" \
		load "$(cat /proc/loadavg)"
	if command -v nvidia-smi >/dev/null; then
		printf '%s\0%s\0' nvidia-smi \
			"$(timeout 30 nvidia-smi --query-gpu=name,driver_version,power.limit --format=csv,noheader 2>&1)"
	fi
	probes
	;;
start)
	[ ! -d "$job/started$2" ] || exit 0
	claim
	# Another trial may have left its own build in the caches.
	[ "$2" = 0 ] || [ "$(cat "$former_cache.last")" = "$id" ] || exit 75
	enter
	rm -rf "$job/ending" "$out/artifacts"
	mkdir "$job/started$2" && exec setsid -f sh "$0" supervise "$2" </dev/null >>"$log" 2>&1
	;;
supervise)
	"round$2"
	finish done
	;;
report)
	flock -w "$2" "$job/alive" true && state=ended || state=running
	printf '%s\0' $state "$(cat "$job/step" 2>/dev/null)" "$(cat "$job/ending" 2>/dev/null)"
	tail -c 65536 "$log" 2>/dev/null || :
	;;
cancel)
	# After a reboot, the recorded session may be somebody else's.
	flock -n "$job/alive" true || { halt cancelled && flock -w 30 "$job/alive" true; }
	;;
esac
