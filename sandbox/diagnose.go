package sandbox

import (
	"context"

	"github.com/paddock/paddock/internal/host/doctor"
	"github.com/paddock/paddock/internal/service"
	"github.com/paddock/paddock/vm"
)

// Diagnosis says whether a host can run guests.
type Diagnosis struct {
	// Problems keep guests from running. With Warnings they run, but less well.
	Problems, Warnings []Problem
	// Accel is what runs the guests of the host's own architecture. It is empty if that
	// could not be judged.
	Accel vm.Accel
}

// Diagnose is what `paddock doctor` finds, but it takes on trust an image whose files are
// untouched. A user gets what root would. For any other account, the checks that take root
// are left out.
func (h *Host) Diagnose(ctx context.Context) (d Diagnosis, err error) {
	defer export(ctx, &err)
	results, err := service.Diagnose.CallHost(ctx, h.inner, none)
	for _, r := range results {
		switch problem := (Problem{ErrFailed, r.ID + ": " + r.Detail, r.Remedy}); r.Status {
		case doctor.Failed:
			d.Problems = append(d.Problems, problem)
		case doctor.Warning:
			d.Warnings = append(d.Warnings, problem)
		}
		if r.ID == "kvm" {
			d.Accel = map[doctor.Status]vm.Accel{doctor.OK: vm.KVM, doctor.Warning: vm.TCG}[r.Status]
		}
	}
	return d, err
}
