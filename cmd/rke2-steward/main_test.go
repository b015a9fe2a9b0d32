package main

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"rke2-steward": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("ETC", "node/etc/rancher/rke2")
			return os.MkdirAll(env.WorkDir+"/node", 0o755)
		},
		// steward STATUS ARGS... runs on the tree in node/, and must end with STATUS.
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"steward": func(ts *testscript.TestScript, _ bool, args []string) {
			status := 0
			err := ts.Exec("rke2-steward", append([]string{"--root=node", "--rke2-version=v1.34.1+rke2r1"}, args[1:]...)...)
			if exit, exited := errors.AsType[*exec.ExitError](err); exited {
				status = exit.ExitCode()
			} else {
				ts.Check(err)
			}
			if strconv.Itoa(status) != args[0] {
				ts.Fatalf("exit status %d", status)
			}
		}},
	})
}
