package cart

import (
	"os"
	"strconv"
	"testing"
)

func TestSteady(t *testing.T) {
	noteRun("steady")
	if strconv.Itoa(0) != "0" {
		t.Fatal("an empty cart costs something")
	}
}

func TestFlaky(t *testing.T) {
	noteRun("flaky")
	attempts, _ := os.ReadFile(os.Getenv("ATTEMPTS_FILE"))
	if err := os.WriteFile(os.Getenv("ATTEMPTS_FILE"), append(attempts, '.'), 0o600); err != nil {
		t.Fatal(err)
	}
	if failures, _ := strconv.Atoi(os.Getenv("FLAKY_FAILURES")); len(attempts) < failures {
		t.Fatal("the stock service did not answer")
	}
}

func TestTotal(t *testing.T) {
	noteRun("total")
	if os.Getenv("REGRESSION") != "" {
		t.Errorf("total = 41, want 42")
	}
}

func noteRun(name string) {
	if ran, err := os.OpenFile(os.Getenv("RAN_FILE"), os.O_APPEND|os.O_WRONLY, 0); err == nil {
		defer ran.Close()
		ran.WriteString(name + "\n")
	}
}
