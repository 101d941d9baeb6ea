// Speed measures Paddock beside stock tools, in the lab, and prints a Markdown
// table of ratios. `make bench` runs it.
//
//	go run ./internal/dev/speed [-rows revert,exec] [-n 20]
//
// It drives the real paddock binary. "Stock" is an untuned minimal Debian 13
// guest with its ordinary sshd, with the same accelerator, processors and memory,
// behind plain masquerade.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/format/bytesize"
)

// A topic is a group of rows that share their setting up.
type topic struct {
	name    string
	n       int // repetitions, unless -n says otherwise
	measure func(b *bench, n int) error
}

// The order keeps the large writes away from the rows that are quick.
var topics = []topic{
	{"boot", 3, (*bench).boot},
	{"revert", 10, (*bench).revert},
	{"fork", 10, (*bench).fork},
	{"wake", 10, (*bench).wake},
	{"refill", 10, (*bench).refill},
	{"run", 3, (*bench).handOver},
	{"run-size", 3, (*bench).handOverBySize},
	{"service", 20, (*bench).service},
	{"exec", 30, (*bench).exec},
	{"serve-create", 10, (*bench).serveCreate},
	{"serve-command", 30, (*bench).serveCommand},
	{"serve-file", 1, (*bench).serveFile},
	{"serve-many", 3, (*bench).serveMany},
	{"mcp", 30, (*bench).mcp},
	{"imported", 5, (*bench).imported},
	{"import", 3, (*bench).importing},
	{"memory", 3, (*bench).memory},
	{"give-back", 3, (*bench).giveBack},
	{"network", 9, (*bench).network},
	{"guard", 21, (*bench).guard},
	{"listed", 21, (*bench).listed},
	{"revert-data", 5, (*bench).revertByData},
	{"revert-memory", 5, (*bench).revertByMemory},
	{"revert-guests", 3, (*bench).revertByGuests},
	{"idle-memory", 3, (*bench).idleMemory},
	{"crowd", 5, (*bench).crowd},
	{"transfer", 3, (*bench).transfer},
}

type options struct {
	topics    []topic
	n         int
	cpus      int
	memory    bytesize.Size
	large     bytesize.Size // the one large file of a transfer
	files     int           // the small ones
	data      bytesize.Size // written before a revert, and then ten times as much
	guests    int           // that revert at once
	idle      int           // guests whose memory is added up
	most      int           // guests in the crowd
	sandboxes int           // that run ten commands each at once
	program   string        // in place of the paddock that the lab builds
	window    time.Duration // of one network sample
}

func main() {
	log.SetFlags(0)
	o := parseFlags()
	// Only outside the lab is there a package mirror.
	if err := buildStock(); err != nil {
		log.Fatalln("speed:", err)
	}
	e2bSDK.Install()
	lab.Enter(lab.WithImage, lab.WithE2BImage, lab.WithLibvirt)
	if err := run(o); err != nil {
		log.Fatalln("speed:", err)
	}
}

func parseFlags() options {
	o := options{topics: topics, memory: bytesize.GiB, large: bytesize.GiB, data: 32 * bytesize.MiB}
	var all []string
	for _, t := range topics {
		all = append(all, t.name)
	}
	flag.Func("rows", "measure only these, comma-separated: "+strings.Join(all, ", "), func(list string) error {
		chosen := strings.Split(list, ",")
		for _, name := range chosen {
			if !slices.Contains(all, name) {
				return fmt.Errorf("there are no rows called %q", name)
			}
		}
		o.topics = slices.DeleteFunc(slices.Clone(topics), func(t topic) bool { return !slices.Contains(chosen, t.name) })
		return nil
	})
	flag.IntVar(&o.n, "n", 0, "repetitions of every row (default: from 3 for the slowest to 30)")
	flag.IntVar(&o.cpus, "cpus", 1, "CPUs of each guest")
	flag.Var(&o.memory, "memory", "memory of each guest")
	flag.Var(&o.large, "large", "size of the large file to transfer")
	flag.IntVar(&o.files, "files", 20000, "number of small files to transfer")
	flag.Var(&o.data, "data", "the smaller amount to write before a revert")
	flag.IntVar(&o.guests, "guests", 8, "most guests to revert at once")
	flag.IntVar(&o.idle, "idle", 20, "idle guests whose memory to add up")
	flag.IntVar(&o.most, "crowd", 50, "most guests to run at once, at least 10")
	flag.IntVar(&o.sandboxes, "sandboxes", 10, "sandboxes that run ten commands each at once")
	flag.StringVar(&o.program, "paddock", "", "another paddock binary to measure; the rows that need a command it lacks fail")
	flag.DurationVar(&o.window, "window", time.Second, "length of one network sample")
	flag.Parse()
	if flag.NArg() > 0 || o.n < 0 || min(o.cpus, o.files, o.guests/2, o.idle, o.sandboxes, o.most/10) < 1 || o.window <= 0 {
		flag.Usage()
		os.Exit(2)
	}
	return o
}

// run measures every topic that it can, and prints what it has. The lab takes
// the guests with it when the program ends.
func run(o options) error {
	began := time.Now()
	b, err := newBench(o)
	if err != nil {
		return err
	}
	var failures []error
	for _, t := range o.topics {
		log.Printf("[%s] %s", time.Since(began).Round(time.Second), t.name)
		if err := t.measure(b, cmp.Or(o.n, t.n)); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", t.name, err))
		}
	}
	b.notef("The run took %s. The machine was still busy before %d of %d samples.", time.Since(began).Round(time.Second), b.disturbed, b.samples)
	b.report.write(os.Stdout)
	return errors.Join(failures...)
}
