// The lab's data plane, as two tc programs. dataplane.py compiles and loads it, and mirrors its structures.
//
// A port's rate is enforced by an HTB queue, which a program cannot look into. So each port also has a clock
// that says when that queue will be empty, and packets are marked and trimmed by the clock. That happens at
// ingress, because HTB charges a packet that is trimmed at egress its original size.

// The few parts of the kernel's stable ABI that are used stand here, so that compiling needs no headers.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

struct __sk_buff {
    u32 len, pkt_type, mark, queue_mapping, protocol, vlan_present, vlan_tci, vlan_proto, priority;
    u32 ingress_ifindex, ifindex;
};
struct bpf_spin_lock {
    u32 val;
};
enum { HASH = 1, ARRAY = 2 };
enum { TC_ACT_OK = 0, TC_ACT_STOLEN = 4 };

static void *(*const map_lookup_elem)(void *map, const void *key) = (void *)1;
static u64 (*const ktime_get_ns)(void) = (void *)5;
static u32 (*const get_prandom_u32)(void) = (void *)7;
static long (*const skb_store_bytes)(struct __sk_buff *, u32 at, const void *from, u32 size, u64 flags) = (void *)9;
static long (*const clone_redirect)(struct __sk_buff *, u32 ifindex, u64 flags) = (void *)13;
static long (*const redirect)(u32 ifindex, u64 flags) = (void *)23;
static long (*const skb_load_bytes)(const struct __sk_buff *, u32 at, void *to, u32 size) = (void *)26;
static long (*const skb_change_tail)(struct __sk_buff *, u32 size, u64 flags) = (void *)38;
static long (*const spin_lock)(struct bpf_spin_lock *) = (void *)93;
static long (*const spin_unlock)(struct bpf_spin_lock *) = (void *)94;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define MAP(name, kind, key_type, value_type, size) \
    struct {                                        \
        int (*type)[kind];                          \
        int (*max_entries)[size];                   \
        key_type *key;                              \
        value_type *value;                          \
    } name SECTION(".maps")
#define COUNT(counter, amount) __sync_fetch_and_add(&(counter), amount)

enum { ETHERNET_HEADER = 14, IPV6_HEADER = 40, TRIMMED_FRAME = 128, CE = 3, OWN_SID = 0 };

struct headers {
    u8 macs[12];
    u8 ethertype[2];
    u8 version_and_class[2];
    u8 label[2];
    u8 payload_length[2];
    u8 next_header;
    u8 hop_limit;
    u16 source[8];
    u16 destination[8];
};

// A uSID block and one uSID
struct prefix {
    u8 bytes[6];
};

// What the lab sets. Queue depths are the nanoseconds that they take to drain.
struct port {
    u64 byte_picoseconds, queue, ecn_min, ecn_max;
    u64 loss;  // out of 2^32
    u8 macs[12];
    u8 marks, trims, faces_nic, unused;
};

// What the programs keep
struct counters {
    u64 packets, bytes, marked, trimmed, dropped, lost, unroutable;
    u64 empty_at, control_empty_at;
    struct bpf_spin_lock lock;
};

// Each switch has its own table, which gives a port's ifindex. No two ports of a lab have the same.
MAP(table, HASH, struct prefix, u32, TABLE_SIZE);
MAP(ports, ARRAY, u32, struct port, PORTS);
MAP(port_counters, ARRAY, u32, struct counters, PORTS);

INLINE int read_ipv6(struct __sk_buff *skb, struct headers *headers) {
    return skb_load_bytes(skb, 0, headers, sizeof *headers) == 0 && headers->ethertype[0] == 0x86 &&
           headers->ethertype[1] == 0xdd;
}

INLINE u8 traffic_class(const struct headers *headers) {
    return headers->version_and_class[0] << 4 | headers->version_and_class[1] >> 4;
}

INLINE void set_traffic_class(struct headers *headers, u8 class) {
    headers->version_and_class[0] = 0x60 | class >> 4;
    headers->version_and_class[1] = class << 4 | (headers->version_and_class[1] & 0x0f);
}

INLINE int goes_first(u8 dscp) { return dscp == DSCP_CONTROL || dscp == DSCP_TRIMMED || dscp == DSCP_TRIMMED_LASTHOP; }

INLINE int is_lost(const struct port *port, struct counters *counters) {
    if (port->loss == 0 || get_prandom_u32() >= port->loss)
        return 0;
    COUNT(counters->lost, 1);
    return 1;
}

INLINE void count_sent(struct counters *counters, u32 size) {
    COUNT(counters->packets, 1);
    COUNT(counters->bytes, size);
}

// The uN behaviour: consume our own uSID, and look the next one up. Returns 0 if there is no route.
INLINE u32 route(struct headers *headers) {
    u32 *found = map_lookup_elem(&table, headers->destination);
    if (found && *found == OWN_SID) {
#pragma unroll
        for (int word = 2; word < 7; word++)
            headers->destination[word] = headers->destination[word + 1];
        headers->destination[7] = 0;
        found = map_lookup_elem(&table, headers->destination);
    }
    return found ? *found : 0;
}

// Returns the depth of the queue with this packet in it, or 0 if it does not fit.
INLINE u64 enqueue(const struct port *port, struct counters *counters, u32 size, int first) {
    u64 now = ktime_get_ns();
    u64 own = (size + FRAMING) * port->byte_picoseconds / 1000 + 1;
    u64 room = first ? 2 * port->queue : port->queue;
    u64 depth = 0;
    spin_lock(&counters->lock);
    u64 all = counters->empty_at > now ? counters->empty_at - now : 0;
    u64 control = counters->control_empty_at > now ? counters->control_empty_at - now : 0;
    u64 ahead = first ? control : all;
    // However small the queue, one packet may wait behind the one that is leaving.
    if (ahead <= own || ahead + own <= room) {
        depth = ahead + own;
        counters->empty_at = now + all + own;
        if (first)
            counters->control_empty_at = now + depth;
    }
    spin_unlock(&counters->lock);
    return depth;
}

INLINE int should_mark(const struct port *port, u64 depth) {
    u64 span = port->ecn_max - port->ecn_min;
    return port->marks && depth > port->ecn_min && depth - port->ecn_min > (get_prandom_u32() >> 16) * span >> 16;
}

// Only the outermost header is rewritten, and a short frame stays whole.
INLINE int trim(struct __sk_buff *skb, struct headers *headers) {
    if (skb->len <= TRIMMED_FRAME)
        return 1;
    headers->payload_length[0] = 0;
    headers->payload_length[1] = TRIMMED_FRAME - ETHERNET_HEADER - IPV6_HEADER;
    return skb_change_tail(skb, TRIMMED_FRAME, 0) == 0;
}

// At the ingress of each port of a switch
SECTION("tc") int mrc_switch(struct __sk_buff *skb) {
    struct headers headers;
    u32 in = skb->ifindex, out = 0;
    struct port *entry = map_lookup_elem(&ports, &in);
    struct counters *entry_counters = map_lookup_elem(&port_counters, &in);
    if (!entry || !entry_counters)
        return TC_ACT_STOLEN;
    if (read_ipv6(skb, &headers) && headers.hop_limit > 1)
        out = route(&headers);
    struct port *port = map_lookup_elem(&ports, &out);
    struct counters *counters = map_lookup_elem(&port_counters, &out);
    if (!out || !port || !counters) {
        COUNT(entry_counters->unroutable, 1);
        return TC_ACT_STOLEN;
    }
    if (is_lost(port, counters))
        return TC_ACT_STOLEN;

    u8 dscp = traffic_class(&headers) >> 2, ecn = traffic_class(&headers) & CE;
    u64 depth = enqueue(port, counters, skb->len, goes_first(dscp));
    if (!depth && port->trims && (dscp == DSCP_TRIMMABLE || dscp == DSCP_TRIMMABLE_RETX) && trim(skb, &headers)) {
        COUNT(counters->trimmed, 1);
        dscp = port->faces_nic ? DSCP_TRIMMED_LASTHOP : DSCP_TRIMMED;
        depth = enqueue(port, counters, skb->len, 1);
    }
    if (!depth) {
        COUNT(counters->dropped, 1);
        return TC_ACT_STOLEN;
    }
    if (!goes_first(dscp) && ecn != 0 && ecn != CE && should_mark(port, depth)) {
        COUNT(counters->marked, 1);
        ecn = CE;
    }

    set_traffic_class(&headers, dscp << 2 | ecn);
    headers.hop_limit--;
    __builtin_memcpy(headers.macs, port->macs, sizeof headers.macs);
    if (skb_store_bytes(skb, 0, &headers, sizeof headers, 0))
        return TC_ACT_STOLEN;
    skb->priority = goes_first(dscp) ? CONTROL_CLASS : DATA_CLASS;
    count_sent(counters, skb->len);
    if (!entry->faces_nic)
        return redirect(out, 0);
    // A packet counts against its socket's buffer until it is freed, so a full queue anywhere would hold its
    // sender back, and the fabric would be lossless. A clone belongs to no socket.
    clone_redirect(skb, out, 0);
    return TC_ACT_STOLEN;
}

// At the egress of each port of a NIC. A lost packet is "stolen", of which its sender is not told.
SECTION("tc") int mrc_nic(struct __sk_buff *skb) {
    struct headers headers;
    u32 out = skb->ifindex;
    struct port *port = map_lookup_elem(&ports, &out);
    struct counters *counters = map_lookup_elem(&port_counters, &out);
    if (!port || !counters || is_lost(port, counters))
        return TC_ACT_STOLEN;
    int first = read_ipv6(skb, &headers) && goes_first(traffic_class(&headers) >> 2);
    skb->priority = first ? CONTROL_CLASS : DATA_CLASS;
    count_sent(counters, skb->len);
    return TC_ACT_OK;
}

char licence_name[] SECTION("license") = "Apache-2.0";
