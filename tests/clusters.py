"""Clusters on one machine: two hosts joined by a link, and SLURM with two nodes.

Each lives in namespaces of its own, so it touches no address, port or mount of the machine, and it ends with the
process that made it.
"""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BINARY, LAUNCHER, MPI_SETTINGS, ROOT, lacking, wait_until

ADMIN_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
SLURM = ROOT / ".tools/slurm/usr"


class Host:
    """A network, a host name and mounts of its own, held by a process that ends when its input closes."""

    def __init__(self, name, *more_namespaces):
        script = f"hostname {name} && ip link set lo up && echo ready && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", *more_namespaces, "sh", "-c", script],
            env=os.environ | {"PATH": ADMIN_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (answer := self.holder.stdout.readline().strip()) != "ready":
            self.close()
            raise lacking(f"test hosts need the right to make namespaces, as root has ({answer})")
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--net", "--uts", "--mount"]

    def run(self, *argv):
        argv = [*self.enter, *map(str, argv)]
        return subprocess.check_output(argv, env=os.environ | {"PATH": ADMIN_PATH}, text=True)

    def close(self):
        self.holder.communicate()


class TwoHosts:
    """Two hosts that talk over TCP. They share the machine's files, until a test mounts something on one."""

    # A range that is set aside for examples.
    ADDRESSES = ("192.0.2.1", "192.0.2.2")

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.first, self.second = (stack.enter_context(contextlib.closing(Host(name))) for name in ("one", "two"))
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            peer = ("peer", "name", "wire", "netns", self.second.holder.pid)
            self.first.run("ip", "link", "add", "name", "wire", "type", "veth", *peer)
            names = self.folder / "hosts"
            names.write_text("127.0.0.1 localhost\n{} one\n{} two\n".format(*self.ADDRESSES))
            for host, address in zip((self.first, self.second), self.ADDRESSES, strict=True):
                host.run("mount", "--bind", names, "/etc/hosts")
                # UCX, under MPICH, finds the network's devices there.
                host.run("mount", "-t", "sysfs", "sysfs", "/sys")
                host.run("ip", "address", "add", f"{address}/24", "dev", "wire")
                host.run("ip", "link", "set", "wire", "up")
            for host in (self.first, self.second):
                wait_until(lambda host=host: "state UP" in host.run("ip", "link", "show", "wire"), pause=0.05)
            # Stands in for ssh, to the one other host that there is.
            self.agent = self.folder / "agent"
            enter = " ".join(self.second.enter)
            self.agent.write_text(f'#!/bin/sh\nwhile [ "$1" != two ]; do shift; done\nshift\nexec {enter} sh -c "$*"\n')
            self.agent.chmod(0o755)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *failure):
        self.stack.close()

    def argv(self, *argv):
        """The command line that runs `argv` on the first host, where an mpirun can reach the second."""
        settings = MPI_SETTINGS | {
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_plm_rsh_agent": self.agent,
            "PRTE_MCA_plm_ssh_agent": self.agent,
            "HYDRA_LAUNCHER": "rsh",
            "HYDRA_LAUNCHER_EXEC": self.agent,
            "UCX_TLS": "tcp,self",
        }
        variables = [f"{name}={value}" for name, value in settings.items()]
        return [*self.first.enter, "env", f"--chdir={Path.cwd()}", *variables, *map(str, argv)]

    def mpirun(self, ranks_per_host, *argv):
        """The command line that runs `argv` on both hosts. The lower half of the ranks is on the first."""
        hosts = f"one:{ranks_per_host},two:{ranks_per_host}"
        return self.argv(*LAUNCHER, "-host", hosts, "-n", 2 * ranks_per_host, *argv)

    def bytes_on_the_link(self):
        """So far, in both directions, with the headers of TCP."""
        [link] = json.loads(self.first.run("ip", "-json", "-statistics", "link", "show", "wire"))
        return link["stats64"]["rx"]["bytes"] + link["stats64"]["tx"]["bytes"]

    def limit(self, bytes_per_second):
        """Slows each direction."""
        for host in (self.first, self.second):
            rate = ("rate", f"{int(8 * bytes_per_second)}bit", "burst", "256kb", "latency", "50ms")
            host.run("tc", "qdisc", "replace", "dev", "wire", "root", "tbf", *rate)


SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/tmp%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ReturnToService=2
KillWait=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=4000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2 RealMemory=4000
PartitionName=test Nodes=n1,n2 Default=YES State=UP PriorityTier=2 PreemptMode=OFF
PartitionName=lowly Nodes=n1,n2 State=UP PriorityTier=1 GraceTime=60
"""


class Slurm:
    """A controller and two nodes of two cores, from the packages that launch/test unpacks."""

    def __enter__(self):
        if not SLURM.exists():
            raise lacking("SLURM is not unpacked: launch/test does that")
        with contextlib.ExitStack() as stack:
            # A short path, for the sockets in it.
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            # The holder is the first process of its namespace, so all daemons and jobs end with it.
            self.host = stack.enter_context(contextlib.closing(Host("localhost", "--pid", "--fork", "--mount-proc")))
            self.host.enter.append(f"--pid=/proc/{self.host.holder.pid}/ns/pid_for_children")
            # Without a second address, the resolver takes the host to have no IPv4.
            self.host.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
            self.configure()
            self.start()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *failure):
        self.stack.close()

    def configure(self):
        plugins = next(SLURM.glob("lib/*/slurm-wlm"))
        self.folder.chmod(0o755)
        for name in ("state", "n1", "n2", "tmpn1", "tmpn2"):
            (self.folder / name).mkdir()
        (self.folder / "slurm.conf").write_text(SLURM_CONF.format(folder=self.folder, plugins=plugins))
        self.env = os.environ | MPI_SETTINGS
        self.env |= {
            "PATH": f"{BINARY.parent}:{SLURM}/bin:{SLURM}/sbin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
            "SLURM_CONF": f"{self.folder}/slurm.conf",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_oob_tcp_if_include": "lo",
        }

    def start(self):
        def program(name):
            return shutil.which(f"{name}-wlm", path=self.env["PATH"]) or shutil.which(name, path=self.env["PATH"])

        key, socket = self.folder / "key", self.folder / "munge"
        self("mungekey", "--create", "--keyfile", key)
        files = [f"--{role}-file={self.folder}/munge.{role}" for role in ("pid", "seed", "log")]
        self("munged", "--force", f"--key-file={key}", f"--socket={socket}", *files)
        self(program("slurmctld"), "-c", "-L", self.folder / "controller.log")
        for node in ("n1", "n2"):
            self(program("slurmd"), "-N", node, "-d", program("slurmstepd"), "-L", self.folder / f"{node}.log")
        wait_until(lambda: self("sinfo", "--noheader", "--format=%D %T") == "2 idle", timeout=60, pause=0.2)

    def argv(self, *argv):
        return [*self.host.enter, "env", f"--chdir={Path.cwd()}", *map(str, argv)]

    def __call__(self, *argv):
        """Runs a program on the cluster's host, and gives what it printed."""
        done = subprocess.run(self.argv(*argv), env=self.env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, *arguments):
        """Gives the job's id. It writes to job.log."""
        return self("sbatch", "--parsable", "--output=job.log", *arguments)

    def facts(self, job):
        words = self("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in reversed(words) if "=" in word)

    def wait(self, job, meanwhile=lambda: None):
        """Gives the facts of the job once it has ended for good."""

        def ended():
            meanwhile()
            facts = self.facts(job)
            if facts["JobState"] == "PENDING" and facts["Reason"] == "BeginTime":
                # A requeued job would wait two minutes. A node refuses one that starts in the second that it ended.
                time.sleep(2)
                self("scontrol", "update", f"job={job}", "StartTime=now")
            return facts if facts["JobState"] not in ("PENDING", "RUNNING", "COMPLETING", "REQUEUED") else None

        return wait_until(ended, timeout=90, pause=0.2)
