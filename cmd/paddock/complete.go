package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/settings"
)

// complete teaches the shell the names of guests, images and checkpoints,
// going by the words of each command's usage line.
func (a *app) complete(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		a.complete(child)
	}
	for flag, word := range map[string]string{"image": "IMAGE", "guest": "NAME", "to": "CHECKPOINT", "mode": "internet|listed|offline", "allow": "RULE..."} {
		if cmd.Flags().Lookup(flag) != nil {
			cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
				return a.candidates(cmd, word, args, typed)
			})
		}
	}
	if words := strings.Fields(cmd.Use)[1:]; len(words) > 0 && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if last := words[len(words)-1]; last == "RULE..." && (len(args) > 0 || forAll(cmd)) {
				return a.candidates(cmd, last, args, typed)
			}
			if len(args) >= len(words) {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return a.candidates(cmd, strings.Trim(words[len(args)], "[]"), args, typed)
		}
	}
}

// candidates has nowhere to report an error, and offers what it could read.
func (a *app) candidates(cmd *cobra.Command, word string, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var found []string
	offer := func(name string) {
		if strings.HasPrefix(name, typed) {
			found = append(found, name)
		}
	}
	switch {
	case word == "NAME" && cmd.Parent().Name() == "work":
		if host, err := a.host(cmd.Context()); err == nil {
			disks, _ := host.ListWork(cmd.Context())
			for _, disk := range disks {
				offer(disk.Name)
			}
		}
	case word == "NAME":
		guests, _ := settings.Names(a.home)
		for _, name := range guests {
			offer(string(name))
		}
	case word == "IMAGE":
		if host, err := a.host(cmd.Context()); err == nil {
			all, _ := host.Images(cmd.Context())
			for _, image := range all {
				for _, name := range image.Names {
					offer(name)
				}
			}
		}
	case word == "CHECKPOINT" && len(args) > 0:
		if guest, err := a.guest(cmd.Context(), args[0]); err == nil {
			checkpoints, _ := guest.Checkpoints(cmd.Context())
			for _, checkpoint := range checkpoints {
				offer(checkpoint.Name)
			}
		}
	case word == "ID" && len(args) > 0:
		if guest, err := a.guest(cmd.Context(), args[0]); err == nil {
			all, _ := guest.Jobs(cmd.Context())
			for _, job := range all {
				offer(job.ID)
			}
		}
	case word == "RULE..." && cmd.Name() == "remove":
		for _, r := range a.removable(cmd, args) {
			offer(r.String())
		}
	case word == "RULE...":
		if strings.HasPrefix(typed, "@") {
			all, _ := presetsFor(cmd.Context(), a, nil)
			for _, preset := range all {
				offer(preset.Name)
			}
		}
	case strings.Contains(word, "|"):
		for choice := range strings.SplitSeq(word, "|") {
			offer(choice)
		}
	default:
		return nil, cobra.ShellCompDirectiveDefault
	}
	return found, cobra.ShellCompDirectiveNoFileComp
}

// removable returns the rules that `policy remove` could take off.
func (a *app) removable(cmd *cobra.Command, args []string) []firewall.Rule {
	if forAll(cmd) {
		network, _ := settings.LoadNetwork(a.home)
		return network.Deny
	}
	guest, err := a.guest(cmd.Context(), args[0])
	if err != nil {
		return nil
	}
	policy, _ := guest.Policy(cmd.Context())
	return slices.Concat(policy.Allow, policy.Public, policy.Deny)
}
