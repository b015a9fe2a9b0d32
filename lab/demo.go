package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	policyPath = "/etc/rancher/rke2/steward.yaml"
	showPod    = `kubectl run web -n test --image=nginx --dry-run=server -o jsonpath='{.spec.nodeSelector}{"\n"}'`
)

// scene is a command of the demo, the status that it must end with, and what is said before it.
type scene struct {
	caption, command string
	status           int
}

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Show the steward at work: on a lab node as root, and on a tree of files otherwise", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			module, err := rig.ModuleDir(command.Context())
			if err != nil {
				return err
			} else if os.Geteuid() != 0 {
				return demoOnTree(command.Context(), module)
			}
			return demoOnNode(command.Context(), module)
		},
	}
}

func play(prepare func(script string) (*exec.Cmd, error), scenes ...scene) error {
	for _, scene := range scenes {
		if scene.caption != "" {
			fmt.Printf("\n# %s\n", scene.caption)
		}
		fmt.Printf("$ %s\n", scene.command)
		command, err := prepare(scene.command)
		if err != nil {
			return err
		}
		command.Stdout, command.Stderr = os.Stdout, os.Stdout
		if err := command.Run(); command.ProcessState.ExitCode() != scene.status {
			return errors.Join(fmt.Errorf("that should have ended with status %d", scene.status), err)
		}
	}
	return nil
}

func demoOnTree(ctx context.Context, module string) error {
	dir, err := os.MkdirTemp("", "rke2-steward-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, os.DirFS(module+"/examples")); err != nil {
		return err
	}
	fmt.Println("Without root there is no lab, so this works on a copy of examples/node. `sudo make demo` boots a real node.")
	const steward = "rke2-steward --root node --rke2-version v1.34.3+rke2r1 "
	return play(func(script string) (*exec.Cmd, error) {
		command := exec.CommandContext(ctx, "sh", "-c", script)
		command.Dir, command.Env = dir, append(os.Environ(), "PATH="+filepath.Join(module, "bin")+":"+os.Getenv("PATH"))
		return command, nil
	},
		scene{"The policy.", "cat steward.yaml", 0},
		scene{"Apply it.", steward + "apply -f steward.yaml", 0},
		scene{"RKE2's config has one new block, which points at a file of the steward's.", "cat node/etc/rancher/rke2/config.yaml node/etc/rancher/rke2/steward/*/admission.yaml", 0},
		scene{"A value that would make the API server refuse every pod gets nowhere.", "echo 'podNodeSelector: {default: all}' >bad.yaml; " + steward + "apply -f bad.yaml", 1},
	)
}

func demoOnNode(ctx context.Context, module string) (err error) {
	policy, err := os.ReadFile(module + "/examples/steward.yaml")
	if err != nil {
		return err
	}
	lab := rig.Lab{Name: "demo", Progress: os.Stderr}
	defer func() { err = errors.Join(err, lab.Down()) }()
	if err := lab.Down(); err != nil {
		return err
	}
	if err := lab.Up(ctx, rig.Options{Servers: 1, Kubernetes: rig.DefaultKubernetes, Files: map[string]string{"/root/steward.yaml": string(policy)}}); err != nil {
		return err
	}
	node := lab.Node("server-1")
	onNode := func(script string) (*exec.Cmd, error) {
		// The story goes on once the node is back, and has a ServiceAccount for the pod.
		err := rig.Until(ctx, 3*time.Minute, func() error {
			if !strings.HasPrefix(script, "kubectl run") {
				return nil
			}
			_, err := node.Sh(ctx, "rke2-steward status; kubectl get serviceaccount -n test default")
			return err
		})
		command, commandErr := node.Command(ctx, "sh", "-c", "cd /root; "+script)
		return command, errors.Join(err, commandErr)
	}
	err = play(onNode,
		scene{"A fresh node, with the package installed and no policy.", "rke2-steward status", 0},
		scene{"", "kubectl create namespace test", 0},
		scene{"Saving the policy is enough. `apply -f` saves it too, and shows the steps.", "cat steward.yaml", 0},
		scene{"", "rke2-steward apply -f steward.yaml", 0},
		scene{"Pods in test are pinned, and a privileged pod is refused.", showPod, 0},
		scene{"", "kubectl run root -n test --image=nginx --privileged --dry-run=server", 1},
		scene{"That holds after RKE2 restarts.", "systemctl restart rke2-server", 0},
		scene{"", showPod, 0},
	)
	if err != nil {
		return err
	}
	fmt.Println("\n# And after a reboot.")
	if err := node.Reboot(ctx); err != nil {
		return err
	}
	return play(onNode,
		scene{"", showPod, 0},
		scene{"A new comment restarts nothing.", "echo '# reviewed' >>" + policyPath + "; rke2-steward apply", 0},
		scene{"A value that would make the API server refuse every pod gets nowhere.", "echo 'podNodeSelector: {default: all}' >bad.yaml; rke2-steward apply -f bad.yaml", 1},
		scene{"This change passes every rule, and would kill the API server. A twin of the control plane finds that first.",
			"(cat steward.yaml; echo 'apiServer: {args: {proxy-client-cert-file: /etc/hostname, proxy-client-key-file: /etc/hostname}}') >fatal.yaml", 0},
		scene{"", "rke2-steward apply -f fatal.yaml", 1},
		scene{"With the twin's verdict waived, it gets as far as the restart, and is rolled back.",
			"echo 'waive: {rehearsal-failed: for the demo}' >>fatal.yaml; rke2-steward apply -f fatal.yaml", 1},
		scene{"", "rke2-steward history", 0},
	)
}
