package install

import (
	"testing"

	"github.com/lite/lite/pkg/shell"
)

func TestUserService(t *testing.T) {
	m := boot(t)
	m.Must(t, `useradd --create-home --uid 4321 --home-dir '/home/al ice' alice; systemctl start user@4321
		mkdir /etc/lite; echo 'data-dir: /var/lib/lite' >/etc/lite/config.yaml`)
	alice := func(script string) string {
		return "runuser -u alice -- sh -ec " +
			shell.Quote(`cd; export XDG_RUNTIME_DIR=/run/user/4321 PATH="$HOME/.local/bin:$PATH"; `+script)
	}
	m.Must(t, alice(download+" config print"), "data-dir: /var/lib/lite")
	m.Run(t, alice(download+" install --user --https-listen-port=443")).Expect(t, 2, "may not listen on port 443")
	m.Run(t, alice(download+" install --user --bind-address=192.0.2.7 --data-dir=cluster")).Expect(t,
		1, "192.0.2.7 is not an address of this host")

	m.Must(t, alice(download+" install --user --bind-address=127.0.0.1"), "loginctl enable-linger")
	m.Must(t, alice("cd /; lite status; lite kubectl create configmap kept"), "/home/al ice/cluster/kubeconfig")
	m.Prints(t, alice("systemctl --user is-enabled lite; systemd-analyze --user verify .config/systemd/user/lite.service 2>&1"), "enabled")
	m.Must(t, "HOME='/home/al ice' "+download+" config print", "data-dir: /var/lib/lite")

	t.Log("it starts with the user's manager")
	m.Must(t, "systemctl restart user@4321")
	m.Must(t, alice("lite status --wait; lite kubectl get configmap kept; lite uninstall --user --purge"))
	m.Prints(t, "find /home -name 'lite*' -o -name cluster", "")

	t.Log("an XDG_CONFIG_HOME that the manager does not know")
	m.Must(t, alice(`export XDG_CONFIG_HOME="$HOME/100% etc"; `+download+" install --user --https-listen-port=7000; lite status"),
		":7000", ".local/share/lite")
}
