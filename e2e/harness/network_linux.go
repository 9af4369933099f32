package harness

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Network joins hosts that each have a network namespace, and holds every packet between them for a while.
//
// Not every kernel has netem, so the test's process is the switch: a host's only link is a TUN device, whose other end is a file here.
type Network struct {
	// Client is the host of the test itself.
	Client *Host

	t     testing.TB
	delay time.Duration
	tasks sync.WaitGroup

	mu      sync.Mutex
	hosts   map[netip.Addr]*Host
	carried map[[2]netip.Addr]int
}

// Host is a network namespace with one address on a Network.
type Host struct {
	Name string
	IP   netip.Addr

	link *os.File
	// calls go to the thread that is in the namespace.
	calls chan func()
}

// NewNetwork delays each packet by at least that long, in each direction. The test must have a new network namespace, in which
// it is root, so that no address leads anywhere else.
func NewNetwork(t testing.TB, delay time.Duration) *Network {
	t.Helper()
	interfaces, err := net.Interfaces()
	Check(t, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is up, so this test has no network of its own: use `make test-network`", i.Name)
		}
	}
	n := &Network{t: t, delay: delay, hosts: map[netip.Addr]*Host{}, carried: map[[2]netip.Addr]int{}}
	t.Cleanup(n.close)
	n.Client = n.add("client", func() error { return nil })
	return n
}

// AddHost makes a host in a new namespace. It lasts as long as the network.
func (n *Network) AddHost(name string) *Host {
	return n.add(name, func() error { return unix.Unshare(unix.CLONE_NEWNET) })
}

func (n *Network) add(name string, enterNamespace func() error) *Host {
	h := &Host{Name: name, calls: make(chan func())}
	n.mu.Lock()
	h.IP = netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + len(n.hosts))}) // The range for examples, which no real network has.
	n.hosts[h.IP] = h
	n.mu.Unlock()
	n.tasks.Go(func() {
		runtime.LockOSThread() // It is never unlocked, so the thread ends with this goroutine, and runs no other.
		for call := range h.calls {
			call()
		}
	})
	Check(n.t, h.Do(enterNamespace))
	Check(n.t, h.Do(h.raiseLink))
	n.forwardFrom(h)
	return h
}

// Do calls f on a thread of the host. The sockets that f opens and the processes that it starts belong to the host,
// unless another goroutine does that for it.
func (h *Host) Do(f func() error) error {
	result := make(chan error)
	h.calls <- func() { result <- f() }
	return <-result
}

// Addr returns the host's address with a port.
func (h *Host) Addr(port uint16) string { return netip.AddrPortFrom(h.IP, port).String() }

const (
	linkName = "wire"
	// linkMTU is that of a cloud's network.
	linkMTU = 9000
	// linkQueue is how many packets may wait on a link.
	linkQueue = 10_000
)

func (h *Host) raiseLink() error {
	request, err := unix.NewIfreq(linkName)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open /dev/net/tun: %w", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		_ = unix.Close(fd)
		return fmt.Errorf("make a TUN device: %w", err)
	}
	h.link = os.NewFile(uintptr(fd), h.Name)
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf("link set lo up\naddress add %s/24 dev %s\nlink set %[2]s mtu %d txqueuelen %d up\n",
		h.IP, linkName, linkMTU, linkQueue))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}

// forwardFrom delivers a host's packets in their order, until its link is closed.
func (n *Network) forwardFrom(h *Host) {
	type packet struct {
		bytes []byte
		due   time.Time
	}
	inFlight := make(chan packet, linkQueue)
	n.tasks.Go(func() {
		defer close(inFlight)
		buffer := make([]byte, linkMTU)
		for {
			size, err := h.link.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{append([]byte(nil), buffer[:size]...), time.Now().Add(n.delay)}
		}
	})
	n.tasks.Go(func() {
		for p := range inFlight {
			time.Sleep(time.Until(p.due))
			if link := n.route(h, p.bytes); link != nil {
				_, _ = link.Write(p.bytes) // A network may lose a packet.
			}
		}
	})
}

// route counts a packet, and returns the link of the host that it is for, or nil.
func (n *Network) route(from *Host, packet []byte) *os.File {
	const ipv4, destinationAt, headerSize = 4, 16, 20
	if len(packet) < headerSize || packet[0]>>4 != ipv4 {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	to := n.hosts[netip.AddrFrom4([4]byte(packet[destinationAt:]))]
	if to == nil {
		return nil
	}
	n.carried[[2]netip.Addr{from.IP, to.IP}] += len(packet)
	return to.link
}

// Carried returns how many bytes have gone from one host to another.
func (n *Network) Carried(from, to *Host) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.carried[[2]netip.Addr{from.IP, to.IP}]
}

func (n *Network) close() {
	for _, h := range n.hosts {
		close(h.calls)
		_ = h.link.Close() // It is nil if the host could not be made.
	}
	n.tasks.Wait()
}
