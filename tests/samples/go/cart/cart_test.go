package cart

import (
	"os"
	"strconv"
	"testing"
)

func TestSteady(t *testing.T) {
	if strconv.Itoa(0) != "0" {
		t.Fatal("an empty cart costs something")
	}
}

func TestFlaky(t *testing.T) {
	attempts, _ := os.ReadFile(os.Getenv("ATTEMPTS_FILE"))
	if err := os.WriteFile(os.Getenv("ATTEMPTS_FILE"), append(attempts, '.'), 0o600); err != nil {
		t.Fatal(err)
	}
	if failures, _ := strconv.Atoi(os.Getenv("FLAKY_FAILURES")); len(attempts) < failures {
		t.Fatal("the stock service did not answer")
	}
}

func TestTotal(t *testing.T) {
	if os.Getenv("REGRESSION") != "" {
		t.Errorf("total = 41, want 42")
	}
}
