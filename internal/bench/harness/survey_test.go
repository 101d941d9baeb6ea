package harness

import (
	"fmt"
	"testing"
)

func TestSurveysOfOtherMachines(t *testing.T) {
	for survey, want := range map[string]string{
		"cpu\x00CPU implementer\t: 0x41\nCPU part\t: 0xd05\nCPU part\t: 0xd0b\x00": "[{cpu implementer 0x41, part 0xd05, part 0xd0b}]",
		"cpu\x00\x00": "[{cpu unknown}]",
		"nvidia-smi\x00NVIDIA A10, 550.1, 150.00 W\nNVIDIA T4, 550.1, [N/A]\x00": "[{gpu NVIDIA A10, NVIDIA T4} {gpu driver 550.1} {gpu power limit 150.00 W, [N/A]}]",
		"nvidia-smi\x00No devices were found\x00":                                "[{gpu unreadable: No devices were found}]",
		"probe a\x001\x00probe a\x002\x00cut short":                              "[{probe a 1} {probe a (2) 2}]",
	} {
		if s, _ := parseSurvey(survey); fmt.Sprint(s.Facts) != want {
			t.Errorf("%q gives %v, want %s", survey, s.Facts, want)
		}
	}
}

func TestLoadIsACaveatAndNoFact(t *testing.T) {
	for loadavg, caveats := range map[string]int{"8.00 9.00 9.00 1/70 512": 0, "8.10 0.50 0.10 9/70 512": 1, "": 0} {
		if s, _ := parseSurvey("cpus\x004\x00load\x00" + loadavg + "\x00"); len(s.Facts) != 1 || len(s.Caveats) != caveats {
			t.Errorf("%q gives %+v", loadavg, s)
		}
	}
}
