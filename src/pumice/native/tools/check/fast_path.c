/* The way that nearly all accesses take: lanes that lie side by side are in bounds, defined and
 * plainly ordered. What is left over, access.c looks at lane by lane. */
#include "history.h"

/* Loads are summarized only after so many workgroups have not stored to their region. */
enum { EXACT_WORKGROUPS = 8, NO_SHIFT = 31 };

typedef uint64_t stamps __attribute__((ext_vector_type(4), aligned(8)));
typedef uint32_t sites __attribute__((ext_vector_type(4), aligned(4)));

/* What the lanes of one access have in common. `action` and `is_lds` are constants in each copy of
 * the code, and offsets count from the region's base. What is seldom needed is left in `state`. */
struct pass {
    enum action action;
    bool is_lds, minds_stores, minds_loads, summarizes;
    struct region *region;
    uint64_t stamp, horizon, launch, bound; /* the launch's stamps go from `launch` to `bound` */
    uint32_t site;
    const struct checked_wave *state;
};

INLINE struct pass enter(const struct checked_wave *state, struct region *region,
                         enum action action, bool is_lds, uint64_t flags, uint32_t site)
{
    struct history *history = action == ACTION_LOAD ? &region->loads : &region->stores;
    if (history_open(history, bound_of(state, is_lds)) && !is_lds)
        region_scan(region); /* once in a launch */
    uint64_t horizon = horizon_of(state, is_lds),
             first = is_lds ? 0 : state->dispatch->launch->first;
    bool minds_stores = region->stores.bound >= horizon;
    return (struct pass){action,
                         is_lds,
                         minds_stores,
                         action != ACTION_LOAD && region->loads.bound >= horizon,
                         action == ACTION_LOAD && !is_lds && !minds_stores &&
                             state->workgroup->serial - first >= EXACT_WORKGROUPS,
                         region,
                         stamp_of(state) | flags,
                         horizon,
                         first << STAMP_WORKGROUP,
                         bound_of(state, is_lds),
                         site,
                         state};
}

INLINE struct past past_in(const struct pass *pass)
{
    struct past past = past_of(pass->state, pass->is_lds);
    past.me = pass->stamp;
    return past;
}

/* The first two cases are among those of the third, and need less. */
INLINE bool is_past(const struct pass *pass, uint64_t stamp)
{
    return LIKELY(stamp < pass->horizon || !((stamp ^ pass->stamp) & STAMP_IDENTITY)) ||
           IS_IN_PAST(stamp, past_in(pass));
}

INLINE bool is_of_this_launch(const struct pass *pass, uint64_t stamp)
{
    return stamp - pass->launch <= pass->bound - pass->launch;
}

/* Which of the histories a split line's dwords must be held against. */
struct minds {
    bool stores, loads;
};

INLINE bool dword_passes(const struct pass *pass, struct minds minds, uint64_t dword,
                         uint64_t bytes, uint32_t lane)
{
    const struct history *stores = &pass->region->stores, *loads = &pass->region->loads;
    if (minds.stores) {
        uint64_t store = stores->stamp[dword];
        bool are_atomic = pass->action == ACTION_ATOMIC && store & STAMP_ATOMIC &&
                          (pass->is_lds || (!((store | pass->stamp) & STAMP_NARROW) &&
                                            is_of_this_launch(pass, store)));
        if (!are_atomic && !is_past(pass, store))
            return false;
    }
    if (pass->action == ACTION_LOAD) {
        if (is_past(pass, loads->stamp[dword]))
            history_write(loads, dword, pass->stamp | bytes, pass->site + lane);
        return true;
    }
    if (minds.loads && !is_past(pass, loads->stamp[dword]))
        return false;
    if (pass->action == ACTION_ATOMIC && !pass->is_lds)
        history_swap(pass->region, dword, (struct entry){pass->stamp | bytes, pass->site + lane},
                     pass->state, past_in(pass));
    else
        history_write(stores, dword, pass->stamp | bytes, pass->site + lane);
    return true;
}

INLINE bool four_pass(const struct pass *pass, struct minds minds, uint64_t dword, sites lanes)
{
    const struct region *region = pass->region;
    struct past past = past_in(pass);
    stamps *stores = (void *)&region->stores.stamp[dword];
    stamps *loads = (void *)&region->loads.stamp[dword];
    if (minds.stores && !__builtin_reduce_and(IS_IN_PAST(*stores, past)))
        return false;
    if (pass->action == ACTION_STORE) {
        if (minds.loads && !__builtin_reduce_and(IS_IN_PAST(*loads, past)))
            return false;
        *stores = pass->stamp | STAMP_BYTES;
        *(sites *)&region->stores.site[dword] = pass->site + lanes;
        return true;
    }
    stamps old = *loads, replaces = (stamps)IS_IN_PAST(old, past);
    if (__builtin_reduce_or(replaces)) {
        sites *places = (void *)&region->loads.site[dword],
              narrow = __builtin_convertvector(replaces, sites);
        *loads = (old & ~replaces) | ((pass->stamp | STAMP_BYTES) & replaces);
        *places = (*places & ~narrow) | ((pass->site + lanes) & narrow);
    }
    return true;
}

/* The bytes from `at` to `end`, which lanes take in turn from `lane` on, `1 << shift` each. */
struct row {
    uint64_t at, end;
    uint32_t lane, shift;
};

/* What passes is recorded even if the rest fails, which does no harm. */
INLINE bool dwords_pass(const struct pass *pass, struct minds minds, struct row row)
{
    if (row.end - row.at == 4 && row.at % 4 == 0)
        return dword_passes(pass, minds, row.at / 4, STAMP_BYTES, row.lane);
    for (uint64_t at = row.at, next; at < row.end; at = next) {
        uint32_t distance = at - row.at;
        if (pass->action != ACTION_ATOMIC && at % 4 == 0 && (next = at + 16) <= row.end) {
            sites lanes = row.lane + ((distance + (sites){0, 4, 8, 12}) >> row.shift);
            if (!four_pass(pass, minds, at / 4,
                           __builtin_elementwise_min(lanes, (sites)(MAX_LANES - 1))))
                return false;
        } else {
            next = MIN((at | 3) + 1, row.end);
            if (!dword_passes(pass, minds, at / 4, bytes_of_dword(at, row.end),
                              MIN(row.lane + (distance >> row.shift), MAX_LANES - 1)))
                return false;
        }
    }
    return true;
}

/* The dwords of a line that lie wholly between two places in it. */
INLINE uint32_t dwords_between(uint32_t start, uint32_t end)
{
    return ((1u << end / 4) - 1) & -(1u << (start + 3) / 4);
}

INLINE bool line_is_past(const struct pass *pass, struct line line, uint32_t dwords)
{
    return line.stamp < pass->horizon ||
           (!line.is_split && (is_past(pass, line.stamp) || !(line.dwords & dwords)));
}

/* A load that is not ordered before a new one is the better one to remember. */
INLINE bool is_kept(const struct pass *pass, struct line old, struct line new, uint32_t touched)
{
    return !old.is_split && !(touched & ~old.dwords) &&
           (old.stamp == new.stamp || !is_past(pass, old.stamp));
}

/* Whether the line's one entry can stand for a load. In a summary it may be that of several waves,
 * and then only other launches are held against it. */
INLINE bool line_takes_load(const struct pass *pass, uint64_t number, struct line new,
                            uint32_t touched)
{
    const struct history *loads = &pass->region->loads;
    struct line old = line_read(loads, number);
    if (pass->summarizes && is_of_this_launch(pass, old.stamp)) {
        if (!(new.dwords & ~old.dwords))
            return true;
        if (old.is_split)
            return false;
        if (old.dwords & ~new.dwords)
            new = (struct line){old.stamp | STAMP_ANY_STEP, old.site, old.dwords | new.dwords,
                                NO_SHIFT};
    } else if (old.stamp >= pass->horizon && is_kept(pass, old, new, touched)) {
        return true;
    } else if (!line_is_past(pass, old, UINT16_MAX) ||
               !(pass->summarizes || new.dwords == UINT16_MAX)) {
        return false;
    }
    if (new.dwords)
        line_write(loads, number, new);
    return true;
}

/* A row's part of a line that needs an entry for each dword. */
struct split {
    struct pass pass;
    struct minds minds;
    struct row row;
};

/* Whether a line has entries of this launch for each dword. */
INLINE bool is_in_use(const struct pass *pass, const struct history *history, uint64_t number)
{
    struct line line = line_read(history, number);
    return line.is_split && line.stamp >= pass->horizon;
}

/* Not inline, or every access would pay for setting up its vectors. */
__attribute__((noinline)) static bool split_passes(const struct split *restrict it)
{
    const struct pass *pass = &it->pass;
    const struct history *stores = &pass->region->stores, *loads = &pass->region->loads;
    uint64_t number = it->row.at / LINE, first = number * LINE;
    line_open(pass->action == ACTION_LOAD ? loads : stores, number, pass->bound);
    struct minds minds = it->minds;
    if (!pass->is_lds) { /* opening a line can take long enough for another worker to come by */
        minds.stores |= is_in_use(pass, stores, number);
        minds.loads |= pass->action != ACTION_LOAD && is_in_use(pass, loads, number);
    }
    if (!dwords_pass(pass, minds, it->row))
        return false;
    if (pass->summarizes) {
        struct line line = line_read(loads, number);
        line.dwords |= dwords_between(it->row.at - first, it->row.end - first) * line.is_split;
        line_write(loads, number, line);
    }
    return true;
}

/* For a row that lies within one line. */
INLINE bool line_passes(const struct pass *pass, struct row row)
{
    const struct history *stores = &pass->region->stores, *loads = &pass->region->loads;
    uint64_t number = row.at / LINE;
    uint32_t start = row.at % LINE, end = start + (row.end - row.at);
    uint32_t touched = dwords_between(start & -4, end + 3);
    struct line new = {pass->stamp | STAMP_BYTES, pass->site + row.lane, dwords_between(start, end),
                       row.shift};
    struct minds minds = {0};
    if (pass->minds_stores) {
        struct line line = line_read(stores, number);
        if ((minds.stores = !line_is_past(pass, line, touched)) && !line.is_split)
            return false;
    }
    if (pass->minds_loads) {
        struct line line = line_read(loads, number);
        if ((minds.loads = !line_is_past(pass, line, touched)) && !line.is_split)
            return false;
    }
    if (pass->action == ACTION_LOAD &&
        LIKELY(!minds.stores && line_takes_load(pass, number, new, touched)))
        return true;
    if (pass->action == ACTION_STORE &&
        LIKELY(!minds.stores && !minds.loads && new.dwords == UINT16_MAX)) {
        line_write(stores, number, new);
        return true;
    }
    return split_passes(&(struct split){*pass, minds, row});
}

INLINE bool history_passes(const struct pass *pass, struct row row)
{
#pragma clang loop unroll(disable)
    for (uint64_t at = row.at, next; at < row.end; at = next) {
        uint64_t start = at & -LINE;
        uint32_t lane = MIN(row.lane + ((uint32_t)(at - row.at) >> row.shift), MAX_LANES - 1);
        next = start + LINE;
        /* The first is the same call, in which the compiler sees that the line is whole. */
        if (LIKELY(at == start && next <= row.end)
                ? !line_passes(pass, (struct row){start, next, lane, row.shift})
                : !line_passes(pass, (struct row){at, MIN(next, row.end), lane, row.shift}))
            return false;
    }
    return true;
}

INLINE void define(uint8_t *states, size_t size)
{
    if (size == 4)
        *(uint32_t *)states = UINT32_MAX;
    else if (size == LINE)
        memset(states, DEFINED, LINE);
    else if (size == 2 * LINE)
        memset(states, DEFINED, 2 * LINE);
    else
        memset(states, DEFINED, size);
}

INLINE bool row_passes(const struct pass *pass, struct row row)
{
    uint8_t *states = pass->region->states;
    bool is_known = LIKELY(row.end <= defined_part(pass->region));
    if (pass->action != ACTION_STORE && !is_known &&
        !states_are_defined(states + row.at, row.end - row.at))
        return false;
    if (!history_passes(pass, row))
        return false;
    if (pass->action == ACTION_STORE && !is_known)
        define(states + row.at, row.end - row.at);
    return true;
}

/* A later wave mostly goes on where this one ends, in more rows than the CPU can follow. */
INLINE void look_ahead(const struct pass *pass, struct row row)
{
    const struct region *region = pass->region;
    const struct history *history = pass->action == ACTION_LOAD ? &region->loads : &region->stores;
    __builtin_prefetch(&history->lines[(2 * row.end - row.at) / LINE]);
    for (uint64_t at = 0; at <= LINE; at += LINE) {
        if (row.end > defined_part(region))
            __builtin_prefetch(region->states + row.end + at);
        __builtin_prefetch((void *)(region->base + row.end + at));
    }
}

/* The region of a range that is all in order. Without one, `*failed` is what the access gives. */
INLINE struct region *region_for(struct wave *wave, const struct watched *it, bool is_lds,
                                 uint64_t address, uint64_t size, uint64_t *failed)
{
    struct region *lds = &checked(wave)->workgroup->lds;
    *failed = it->mask;
    if (is_lds)
        return is_within(lds->size, (uint32_t)address, size) ? lds : NULL;
    struct allocation *owner = allocation_at(wave, address);
    if (LIKELY(owner && !owner->region.has_holes && !owner->region.is_the_hosts &&
               !is_freed_for(wave, owner)))
        return is_within(owner->region.size, address - owner->region.base, size) ? &owner->region
                                                                                 : NULL;
    bool is_astray;
    struct region *region = region_of(wave, it, SPACE_GLOBAL, address, size, &is_astray);
    if (!is_astray && address % PAGE + size <= PAGE)
        *failed = 0;
    return region;
}

INLINE uint64_t offset_in(const struct region *region, bool is_lds, uint64_t address)
{
    return is_lds ? (uint32_t)address : address - region->base;
}

INLINE uint32_t shift_of(uint32_t step)
{
    return step ? 31 - __builtin_clz(2 * step - 1) : NO_SHIFT;
}

/* A ramp as rows: within one, the lanes step on by `step`, and `far` has the lane bits that choose
 * the row. A load's lanes may overlap, and its rows that repeat another count once. */
struct rows {
    uint32_t step, far;
    uint64_t span; /* of the active lanes, if all are in one row, and else of all */
    uint32_t first, count;
};

INLINE bool find_rows(struct rows *rows, const int64_t *strides, uint32_t lanes, uint64_t mask,
                      uint32_t size, bool is_load)
{
    uint32_t lane_bits = __builtin_ctz(lanes), bits = 1, far = 0;
    int64_t step = strides[0];
    if (is_load ? (uint64_t)step > size : step != size)
        return false;
#pragma unroll
    for (; bits < LANE_BITS; bits++)
        if ((bits == LANE_BITS - 1 && lanes < MAX_LANES) || strides[bits] != step << bits)
            break;
    if (bits == lane_bits) {
        uint32_t first = __builtin_ctzll(mask), count = __builtin_popcountll(mask);
        *rows = (struct rows){step, 0, (count - 1) * step + size, first, count};
        return !((mask >> first) & ((mask >> first) + 1));
    }
    uint64_t span = (step << bits) - step + size;
    for (uint32_t bit = bits; bit < lane_bits; bit++) {
        if (strides[bit] < (is_load ? 0 : (int64_t)span))
            return false;
        far |= (strides[bit] != 0) << bit;
        span += strides[bit];
    }
    *rows = (struct rows){step, far, span, 0, 1 << bits};
    return mask == UINT64_MAX >> (64 - lanes);
}

INLINE uint64_t by_rows(struct wave *wave, const struct watched *it, enum action action,
                        bool is_lds, struct rows rows)
{
    uint64_t address = it->address + rows.first * rows.step, failed;
    struct region *region = region_for(wave, it, is_lds, address, rows.span, &failed);
    if (!region)
        return failed;
    const struct pass pass =
        enter(checked(wave), region, action, is_lds, flags_of(it, action, is_lds), site_of(wave));
    uint64_t start = offset_in(region, is_lds, address);
    uint32_t length = (rows.count - 1) * rows.step + it->access.size, lane = 0;
    do {
        struct row row = {start, 0, rows.first + lane, shift_of(rows.step)};
        for (uint32_t rest = lane; rest; rest &= rest - 1)
            row.at += it->strides[__builtin_ctz(rest)];
        row.end = row.at + length;
        if (!is_lds && length >= LINE)
            look_ahead(&pass, row);
        if (!row_passes(&pass, row))
            return it->mask;
    } while ((lane = (lane - rows.far) & rows.far));
    return 0;
}

/* A gather mostly meets dwords that its launch has loaded already, and so has found defined. */
INLINE uint64_t lanes_not_summarized(const struct pass *pass, uint64_t mask, uint64_t start,
                                     const uint32_t *offsets, uint32_t size)
{
    const struct history *loads = &pass->region->loads;
    const uint8_t *states = pass->region->states;
    uint64_t rest = 0, defined = defined_part(pass->region);
    FOR_EACH_LANE (lane, mask) {
        uint64_t at = start + offsets[lane];
        const struct line *line = &loads->lines[at / LINE];
        uint32_t dwords = ((1 << (size + 3) / 4) - 1) << (at % LINE / 4);
        bool is_aligned = at % MIN(size, 4) == 0;
        if (is_of_this_launch(pass, line->stamp) && !(dwords & ~line->dwords) && is_aligned)
            continue;
        struct line new = {pass->stamp | STAMP_BYTES, pass->site + lane, dwords, NO_SHIFT};
        if (size != 4 || !is_aligned || (at + 4 > defined && !states_are_defined(states + at, 4)) ||
            !line_takes_load(pass, at / LINE, new, dwords))
            rest |= 1ull << lane;
    }
    return rest;
}

/* A counter in LDS needs only the first of its atomics since the last barrier. */
INLINE uint64_t lanes_not_counted(const struct pass *pass, uint64_t mask, uint64_t start,
                                  const uint32_t *offsets)
{
    const struct history *stores = &pass->region->stores;
    uint64_t rest = 0, since = pass->bound, span = (uint64_t)UINT32_MAX - (uint32_t)since;
    FOR_EACH_LANE (lane, mask) {
        uint64_t at = start + offsets[lane], stamp = stores->stamp[at / 4];
        if (!stores->lines[at / LINE].is_split || !(stamp & STAMP_ATOMIC) || stamp - since > span)
            rest |= 1ull << lane;
    }
    return rest;
}

INLINE uint64_t by_lanes(struct wave *wave, const struct watched *it, enum action action,
                         bool is_lds, uint64_t origin, const struct window *window)
{
    uint32_t size = it->access.size, shift = shift_of(size);
    uint64_t span = (uint64_t)window->most - window->least + size, failed, left = it->mask;
    struct region *region = region_for(wave, it, is_lds, origin + window->least, span, &failed);
    if (!region || (it->how & WATCH_NEEDS_COARSE && region->is_fine))
        return region ? it->mask : failed;
    const struct pass pass =
        enter(checked(wave), region, action, is_lds, flags_of(it, action, is_lds), site_of(wave));
    const uint32_t *offsets = window->offsets;
    uint64_t start = offset_in(region, is_lds, origin + window->least) - window->least;
    bool is_row = window->is_even && action != ACTION_ATOMIC &&
                  span == (uint64_t)__builtin_popcountll(left) * size;
    if (pass.summarizes && !is_row)
        left = size == 4 ? lanes_not_summarized(&pass, left, start, offsets, 4)
                         : lanes_not_summarized(&pass, left, start, offsets, size);
    if (action == ACTION_ATOMIC && is_lds && size == 4 && !pass.minds_loads &&
        !(pass.stamp & STAMP_SIGNALS))
        left = lanes_not_counted(&pass, left, start, offsets);
    for (failed = 0; left;) {
        uint32_t lane = __builtin_ctzll(left), end = is_row ? 64 - __builtin_clzll(left) : lane + 1;
        while (action != ACTION_ATOMIC && end < MAX_LANES && left >> end & 1 &&
               offsets[end] == offsets[end - 1] + size)
            end++;
        uint64_t run = left & UINT64_MAX >> (MAX_LANES - end), at = start + offsets[lane];
        left ^= run;
        struct row row = {at, at + (end - lane) * size, lane, shift};
        bool is_dword = row.end - at == 4 && at % 4 == 0;
        if ((action == ACTION_ATOMIC && only_reads(it, lane)) ||
            (is_dword ? !row_passes(&pass, (struct row){at & -4, (at & -4) + 4, lane, 0})
                      : !row_passes(&pass, row)))
            failed |= run;
    }
    return failed;
}

/* Gives where the window's offsets count from, if the lanes lie near enough for one. */
static bool find_window(const struct watched *it, uint64_t *origin, struct window *window)
{
    static const uint32_t zeros[MAX_LANES];
    uint32_t offsets[MAX_LANES];
    const uint32_t *low = it->low, *high = it->high ?: zeros;
    *origin = it->address;
    if (it->strides) {
        uint64_t addresses[MAX_LANES], far = 0;
        lane_addresses(it, addresses);
        *origin = addresses[__builtin_ctzll(it->mask)] - (1u << 31);
        for (uint32_t lane = 0; lane < (it->mask >> 32 ? 64 : 32); lane++) {
            offsets[lane] = addresses[lane] - *origin;
            far |= addresses[lane] - *origin;
        }
        if (far >> 32)
            return false;
        low = offsets;
    }
    if (it->mask >> 32)
        survey(window, 64, it->mask, low, high, it->access.size);
    else
        survey(window, 32, it->mask, low, high, it->access.size);
    *origin += (uint64_t)high[__builtin_ctzll(it->mask)] << 32;
    return window->has_one_origin;
}

#define BY_SPACE(address, function, ...)                                                           \
    (space_of(it->access, address) == SPACE_LDS ? function(wave, it, action, true, __VA_ARGS__)    \
     : space_of(it->access, address) == SPACE_GLOBAL                                               \
         ? function(wave, it, action, false, __VA_ARGS__)                                          \
         : it->mask)

INLINE uint64_t by_window(struct wave *wave, const struct watched *it, enum action action)
{
    uint64_t origin;
    struct window window;
    bool is_near = find_window(it, &origin, &window);
    if (action == ACTION_STORE && !(is_near && window.is_even))
        races_among_lanes(wave, it);
    return is_near ? BY_SPACE(origin + window.least, by_lanes, origin, &window) : it->mask;
}

INLINE uint64_t by_shape(struct wave *wave, const struct watched *it, enum action action,
                         uint64_t (*otherwise)(struct wave *, const struct watched *))
{
    struct rows rows;
    if (it->strides &&
        find_rows(&rows, it->strides, wave->size, it->mask, it->access.size, action == ACTION_LOAD))
        return BY_SPACE(it->address + rows.first * rows.step, by_rows, rows);
    return otherwise(wave, it);
}

__attribute__((noinline)) static uint64_t gather(struct wave *wave, const struct watched *it)
{
    return by_window(wave, it, ACTION_LOAD);
}

__attribute__((noinline)) static uint64_t scatter(struct wave *wave, const struct watched *it)
{
    return by_window(wave, it, ACTION_STORE);
}

uint64_t fast_path_load(struct wave *wave, const struct watched *it)
{
    return by_shape(wave, it, ACTION_LOAD, gather);
}

uint64_t fast_path_store(struct wave *wave, const struct watched *it)
{
    return by_shape(wave, it, ACTION_STORE, scatter);
}

uint64_t fast_path_atomic(struct wave *wave, const struct watched *it)
{
    return by_window(wave, it, ACTION_ATOMIC);
}

bool fast_path_uniform_load(struct wave *wave, const struct watched *it, uint32_t lane)
{
    const enum action action = ACTION_LOAD;
    return !BY_SPACE(it->address, by_rows, (struct rows){0, 0, it->access.size, lane, 1});
}

bool fast_path_record(const struct checked_wave *state, const struct put_off_load *load,
                      bool minds_stores)
{
    struct pass pass = enter(state, &state->workgroup->lds, ACTION_LOAD, true, 0, load->site);
    pass.stamp = load->stamp;
    pass.minds_stores &= minds_stores;
    struct rows rows;
    if (!find_rows(&rows, load->strides, state->dispatch->launch->wave_size, load->mask, load->size,
                   true))
        rows = (struct rows){.far = state->dispatch->launch->wave_size - 1, .count = 1};
    uint32_t length = (rows.count - 1) * rows.step + load->size, lane = 0;
    do {
        uint32_t at = load->start + rows.first * rows.step;
        FOR_EACH_LANE (bit, lane)
            at += load->strides[bit];
        struct row row = {at, at + length, rows.first + lane, shift_of(rows.step)};
        if (load->mask >> row.lane & 1 && !history_passes(&pass, row))
            return false;
    } while ((lane = (lane - rows.far) & rows.far));
    return true;
}
