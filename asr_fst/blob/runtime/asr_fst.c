/* The runtime behind asr_fst.h. Licensed under Apache-2.0.
 *
 * It follows asr-fst's Python search step for step, in the same float arithmetic, so both find the same words.
 * Its words (token, candidate, recombination, histogram pruning) are those of asr-fst's docs/algorithms.md.
 * Do not build it with -ffast-math. Every read of the blob is checked against its section.
 */
#include "asr_fst.h"

#include <math.h> /* for INFINITY alone */
#include <string.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

/* ---- The container (see blob-format.md) ---- */

enum { KINDS, ENTRIES, BLOCKS, BODY, COSTS, GRAPH_PARTS };
enum {
    NUMBERS, GRAPH, SPELLER = GRAPH + GRAPH_PARTS,
    LABELS = SPELLER + GRAPH_PARTS, TARGET_START, TARGET_OLABEL, TARGET_NEXT,
    ENTRY_STATES, INNER_OFFSETS, INNER_STATES, SOUNDS,
    TRANSITION_COLUMN, TRANSITION_COST, TRANSITION_FLAGS, OUTPUT_NAME, OUTPUT_COST,
    NAME_TEXT, NAME_MARKS, HMM_COLUMNS, HMM_COSTS, NOTES, NUM_SECTIONS
};
enum {
    LAYOUT, COLUMNS, WORDS, TOKENS, BARE_OUTPUTS, FIRST_STAY, FRAME_MICROSECONDS,
    GRAPH_BLOCK_BITS, SPELLER_BLOCK_BITS, EXITS, BLANK, STATE_BITS, PLACE_BITS,
    SILENCE, SILENCE_OLABEL, AFTER_SPELLER, ARC_BITS, DEPTH_BITS, NUM_NUMBERS
};
enum { PLAIN, STATIC, FACTORED };
enum { BEGINS = 1, ENDS = 2, ENTERS = 4 };
enum { VERSION = 1, HEADER_BYTES = 24, DIRECTORY_END = HEADER_BYTES + 8 * NUM_SECTIONS, NAMES_PER_MARK = 32 };

typedef struct asr_fst_section Section;

static uint64_t mask(unsigned bits) { return ((uint64_t)1 << bits) - 1; }

static float smaller(float a, float b) { return b < a ? b : a; }

static uint64_t little_endian(const uint8_t *bytes, unsigned count) {
    uint64_t value = 0;
    while (count--) value = value << 8 | bytes[count];
    return value;
}

/* A blob ends in eight spare bytes, and compilers make one load of these where the CPU has one. */
static inline uint64_t bits_at(const uint8_t *data, uint64_t bit, unsigned width) {
    const uint8_t *b = data + (size_t)(bit >> 3);
    uint32_t low = (uint32_t)b[0] | (uint32_t)b[1] << 8 | (uint32_t)b[2] << 16 | (uint32_t)b[3] << 24;
    if (sizeof(size_t) < 8 && width <= 25) return low >> (bit & 7) & (((uint32_t)1 << width) - 1);
    uint64_t value = low | (uint64_t)b[4] << 32 | (uint64_t)b[5] << 40 | (uint64_t)b[6] << 48 | (uint64_t)b[7] << 56;
    return value >> (bit & 7) & mask(width);
}

static uint32_t crc32(const uint8_t *bytes, size_t count) {
    uint32_t table[16], crc = 0xFFFFFFFFu;
    for (uint32_t nibble = 0; nibble < 16; nibble++) {
        table[nibble] = nibble;
        for (int bit = 0; bit < 4; bit++) table[nibble] = table[nibble] >> 1 ^ (table[nibble] & 1) * 0xEDB88320u;
    }
    while (count--) {
        crc ^= *bytes++;
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

static int read_directory(asr_fst_blob *blob, uint64_t size) {
    uint64_t byte = DIRECTORY_END;
    for (int index = 0; index < NUM_SECTIONS; index++) {
        uint64_t entry = little_endian(blob->data + HEADER_BYTES + 8 * index, 8);
        Section section = {8 * byte, entry >> 8, (unsigned)(entry & 255)};
        if (section.width < 1 || section.width > 57) return 0;
        byte += (section.size * section.width + 63) / 64 * 8;
        if (byte > size) return 0;
        blob->sections[index] = section;
    }
    return byte + 8 == size && blob->sections[NUMBERS].size == NUM_NUMBERS;
}

static int read_numbers(asr_fst_blob *blob) {
    const Section *section = &blob->sections[NUMBERS];
    uint32_t *n = blob->numbers;
    for (unsigned index = 0; index < NUM_NUMBERS; index++) {
        uint64_t value = bits_at(blob->data, section->start + index * section->width, section->width);
        if (value >> 31) return 0;
        n[index] = (uint32_t)value;
    }
    blob->columns = n[COLUMNS];
    blob->frame_microseconds = n[FRAME_MICROSECONDS];
    return n[LAYOUT] <= FACTORED && n[COLUMNS] >= 1 && n[COLUMNS] <= 1ul << 22 && n[GRAPH_BLOCK_BITS] < 32 &&
           n[SPELLER_BLOCK_BITS] < 32 && n[STATE_BITS] <= 4 && n[STATE_BITS] <= n[PLACE_BITS] && n[PLACE_BITS] < 32 &&
           (uint64_t)n[PLACE_BITS] + n[ARC_BITS] + n[DEPTH_BITS] + 2 <= 63;
}

static int is_grammar(const asr_fst_blob *blob) {
    static const char mark[] = "{\"grammar\": true";
    const Section *notes = &blob->sections[NOTES];
    return notes->width == 8 && notes->size >= sizeof mark &&
           !memcmp(blob->data + (size_t)(notes->start >> 3), mark, sizeof mark - 1);
}

asr_fst_status asr_fst_check_file(const void *data, size_t *size, const char *magic, uint32_t version, size_t least) {
    const uint8_t *bytes = data;
    if (*size < 8 || memcmp(bytes, magic, 8)) return ASR_FST_NOT_A_BLOB;
    if (*size < least) return ASR_FST_CUT_SHORT;
    if (little_endian(bytes + 8, 4) != version) return ASR_FST_OTHER_VERSION;
    uint64_t own_size = little_endian(bytes + 16, 8); /* a flash partition may be larger */
    if (own_size > *size) return ASR_FST_CUT_SHORT;
    *size = (size_t)own_size;
    if (*size < least || crc32(bytes + 16, *size - 16) != little_endian(bytes + 12, 4)) return ASR_FST_DAMAGED;
    return ASR_FST_OK;
}

asr_fst_status asr_fst_open(asr_fst_blob *blob, const void *data, size_t size) {
    asr_fst_status status = asr_fst_check_file(data, &size, "ASRWFST\n", VERSION, DIRECTORY_END);
    memset(blob, 0, sizeof *blob);
    if (status) return status;
    blob->data = data;
    if (!read_directory(blob, size) || !read_numbers(blob)) {
        blob->data = NULL;
        return ASR_FST_DAMAGED;
    }
    blob->grammar = is_grammar(blob);
    return ASR_FST_OK;
}

/* ---- The state of a search ---- */

#define FAR_COST 1e30f
#define NONE UINT32_MAX
#define RESTART_COST 0.5f /* for the LM, of going on from a sentence's end to a new start */
#define SILENCE_COST 2.0f /* for the LM, of no words at all */
#define SOUND_MISFIT 2.0f /* a frame with more holds something, though perhaps no word of the graph */
#define MANY_WORDS 10.0f  /* more have more chances of a bad stretch, so their misfit is scaled down */
enum { PATIENCE = 3 };    /* pauses that end an utterance inside a word, or before a sentence's end */
enum { MAX_STATES = 15, BATCH = 64, MAX_ROUNDS = 256, MIN_TOKENS = 8, MAX_TOKENS = 1L << 26, MAX_FRAMES = 1L << 30 };

typedef struct {
    uint64_t dst;
    uint32_t ilabel, olabel;
    float cost;
} Arc;

typedef struct {
    uint64_t state;
    float cost;         /* above the frame's best */
    uint32_t node, end; /* `end` is one past the latest frame in a word's last unit since `node`, or NONE */
    float prior;        /* in a listening search, what the LM and the word penalty have cost its path */
} Token;

typedef struct {
    uint64_t state;
    uint32_t token, ilabel, olabel;
    float cost;
} Candidate;

typedef struct {
    Candidate *items;
    uint32_t count, capacity;
    float ceiling; /* dearer candidates are dropped, once the list has overflowed */
} List;

/* Made where a word begins or is named. Node 0 is the start, and `link` is scratch. */
typedef struct {
    uint32_t previous, name, begin, end, link;
} Node;

struct asr_fst_search {
    const asr_fst_blob *blob;
    const uint32_t *number;
    asr_fst_settings settings;
    asr_fst_status fault;
    int marks_words, complete, ended, narrowed;
    uint32_t frame, narrowed_frames;
    double offset;       /* the cost of the best token */
    float adaptive_beam; /* narrower than the beam after a frame that had too many tokens */
    float least_output;  /* the lowest cost of an output label, or 0 */
    float *entry_costs;  /* for each column, its cheapest transition that may follow an epsilon */

    Token *tokens, *next_tokens; /* `count` read the last frame; epsilon arcs add more, up to `end` */
    uint32_t count, end, best, max_tokens;
    List candidates, epsilons; /* of the arcs that read the frame, and of epsilon arcs */
    uint32_t *table;           /* a hash table of states, for recombination */
    Node *nodes;
    uint32_t num_nodes, max_nodes;

    /* Of the frame, and of the token, whose arcs are being expanded. */
    const float *log_probs; /* NULL at the end */
    float look_ahead, cutoff, bound, best_cost;
    uint32_t token, barred;

    /* Of a listening search, whose `pause` is not 0. */
    uint32_t pause, longest, last_sound;
    int at_endpoint, wordless;
    float leak, misfit, worst_misfit; /* of the worst stretch that ends here, and of the worst of all */
    float prior;                      /* that of the best token after the last frame */
    float to_final;                   /* the least cost at which a token can end its sentence */
    float unit_cost;
    float *loop, leave;               /* the costs of the free loop's states, and of leaving any of its units */
    uint32_t loop_size, loop_states;
    size_t room; /* of the arena, after the search itself */
    double blank_cost;                /* of a path of blanks alone */
};
typedef asr_fst_search Search;
typedef void Sink(Search *, Arc);

static int sound(Search *s, int condition) {
    if (!condition) s->fault = ASR_FST_DAMAGED;
    return condition;
}

static uint64_t size_of(const Search *s, int section) { return s->blob->sections[section].size; }

static uint64_t wide_item(Search *s, int section, uint64_t index) {
    const Section *own = &s->blob->sections[section];
    return sound(s, index < own->size) ? bits_at(s->blob->data, own->start + index * own->width, own->width) : 0;
}

static uint32_t item(Search *s, int section, uint64_t index) { return (uint32_t)wide_item(s, section, index); }

static float float_item(Search *s, int section, uint64_t index) {
    uint32_t bits = item(s, section, index);
    float value;
    memcpy(&value, &bits, sizeof value);
    return sound(s, value > -INFINITY) ? value : 0.0f;
}

/* ---- Packed graphs ---- */

enum { COST, ILABEL, OLABEL, DST, NUM_FIELDS };
enum { SHARED_BIT = 20, RELATIVE_BIT = 24, FINAL_BIT = 25, COUNT_BIT = 26 };

typedef struct {
    int graph;
    uint32_t count;
    uint64_t origin, start[NUM_FIELDS];
    unsigned width[NUM_FIELDS], step[NUM_FIELDS];
    float final_cost;
} State;

static unsigned index_bits(uint64_t size) {
    unsigned bits = 0;
    while (size > (uint64_t)1 << bits) bits++;
    return bits;
}

/* Places the shared fields from `bit` on, and then the others. Returns the bit after the state's last. */
static uint64_t lay_out(State *state, uint64_t kind, uint64_t bit, unsigned *stride) {
    for (int field = 0; field < NUM_FIELDS; field++) {
        state->width[field] = (unsigned)(kind >> 5 * field & 31);
        if (kind >> (SHARED_BIT + field) & 1) {
            state->start[field] = bit;
            bit += state->width[field];
        } else {
            *stride += state->width[field];
        }
    }
    uint64_t end = bit + (uint64_t)state->count * *stride;
    for (int field = 0; field < NUM_FIELDS; field++) {
        if (kind >> (SHARED_BIT + field) & 1) continue;
        state->start[field] = bit;
        state->step[field] = *stride;
        bit += state->width[field];
    }
    return end;
}

/* A damaged state has no arcs. */
static State read_state(Search *s, int graph, uint64_t number) {
    const Section *body = &s->blob->sections[graph + BODY];
    unsigned kind_bits = index_bits(size_of(s, graph + KINDS)), stride = 0;
    uint64_t entry = wide_item(s, graph + ENTRIES, number), kind = wide_item(s, graph + KINDS, entry & mask(kind_bits));
    uint64_t block = number >> s->number[graph == GRAPH ? GRAPH_BLOCK_BITS : SPELLER_BLOCK_BITS];
    uint64_t start = body->start + wide_item(s, graph + BLOCKS, block) + (entry >> kind_bits);
    int is_final = (int)(kind >> FINAL_BIT & 1);
    unsigned final_bits = is_final ? index_bits(size_of(s, graph + COSTS)) : 0;

    State state = {graph, (uint32_t)(kind >> COUNT_BIT), 0, {0}, {0}, {0}, INFINITY};
    uint64_t end = lay_out(&state, kind, start + final_bits, &stride);
    if (kind >> RELATIVE_BIT & 1) state.origin = number - ((uint64_t)1 << state.width[DST] >> 1);
    if (!sound(s, end <= body->start + body->size * body->width && (stride || state.count < 2)))
        state.count = 0;
    else if (is_final)
        state.final_cost = float_item(s, graph + COSTS, bits_at(s->blob->data, start, final_bits));
    return state;
}

static uint32_t field_of(Search *s, const State *state, int field, uint32_t arc) {
    if (!sound(s, arc < state->count)) return 0;
    uint64_t bit = state->start[field] + (uint64_t)arc * state->step[field];
    return (uint32_t)bits_at(s->blob->data, bit, state->width[field]);
}

static float cost_of(Search *s, const State *state, uint32_t arc) {
    return float_item(s, state->graph + COSTS, field_of(s, state, COST, arc));
}

/* Arcs with labels from `first_stay` up come first, and the rest by rising cost. */
static void expand_packed(Search *s, int graph, uint64_t number, uint32_t first_stay, Sink *sink) {
    State state = read_state(s, graph, number);
    for (uint32_t index = 0; index < state.count; index++) {
        Arc arc = {0, field_of(s, &state, ILABEL, index), 0, cost_of(s, &state, index)};
        if (arc.cost > s->bound && arc.ilabel < first_stay) break;
        arc.dst = state.origin + field_of(s, &state, DST, index);
        arc.olabel = field_of(s, &state, OLABEL, index);
        sink(s, arc);
    }
}

/* ---- Labels ---- */

/* Another tool's graph has no table of transitions: its input label is a column plus one. */
static uint32_t column_of(Search *s, uint32_t ilabel) {
    uint32_t column = s->marks_words ? item(s, TRANSITION_COLUMN, ilabel) : ilabel - 1;
    return sound(s, column < s->number[COLUMNS]) ? column : 0;
}

static uint32_t flags_of(Search *s, uint32_t ilabel) {
    if (s->marks_words) return item(s, TRANSITION_FLAGS, ilabel);
    return ilabel > 1 ? ENTERS | ENDS : ilabel * ENTERS;
}

static float transition_cost(Search *s, uint32_t ilabel) {
    if (!s->marks_words) return 0.0f;
    float cost = float_item(s, TRANSITION_COST, ilabel) * s->settings.transition_weight;
    return flags_of(s, ilabel) & BEGINS ? cost + s->settings.word_penalty : cost;
}

static float frame_cost(Search *s, uint32_t ilabel) {
    return transition_cost(s, ilabel) - s->log_probs[column_of(s, ilabel)];
}

static uint32_t name_of(Search *s, uint32_t olabel) {
    return olabel < s->number[BARE_OUTPUTS] ? olabel : item(s, OUTPUT_NAME, olabel - s->number[BARE_OUTPUTS]);
}

static float output_cost(Search *s, uint32_t olabel) {
    float cost = olabel < s->number[BARE_OUTPUTS] ? 0.0f : float_item(s, OUTPUT_COST, olabel - s->number[BARE_OUTPUTS]);
    return !s->marks_words && name_of(s, olabel) ? cost + s->settings.word_penalty : cost;
}

/* ---- Candidates ---- */

/* Keeps each state's cheapest candidate within the cutoff, at the place of its first. */
static void recombine(Search *s, List *list, float cutoff) {
    uint32_t kept = 0, num_slots = 2 * list->count;
    memset(s->table, 0xFF, num_slots * sizeof *s->table);
    for (uint32_t index = 0; index < list->count; index++) {
        Candidate own = list->items[index];
        if (!(own.cost <= cutoff)) continue;
        uint32_t slot = (uint32_t)((own.state * 0x9E3779B97F4A7C15u >> 32) * num_slots >> 32);
        while (s->table[slot] != NONE && list->items[s->table[slot]].state != own.state)
            slot = slot + 1 < num_slots ? slot + 1 : 0;
        if (s->table[slot] == NONE)
            list->items[s->table[slot] = kept++] = own;
        else if (own.cost < list->items[s->table[slot]].cost)
            list->items[s->table[slot]] = own;
    }
    list->count = kept;
}

static uint32_t count_within(const List *list, float cost) {
    uint32_t within = 0;
    for (uint32_t index = 0; index < list->count; index++) within += list->items[index].cost <= cost;
    return within;
}

/* Keeps the `room` cheapest candidates, by bisecting on their cost, and lowers the list's ceiling to match. */
static void histogram_prune(List *list, uint32_t room) {
    float low = INFINITY, high = -INFINITY;
    for (uint32_t index = 0; index < list->count; index++) {
        low = smaller(low, list->items[index].cost);
        high = -smaller(-high, -list->items[index].cost);
    }
    low -= 1.0f;
    for (int round = 0; round < 16; round++) {
        float middle = (low + high) / 2;
        *(count_within(list, middle) > room ? &high : &low) = middle;
    }
    uint32_t kept = 0, spare = room - count_within(list, low);
    for (uint32_t index = 0; index < list->count && kept < room; index++) {
        float cost = list->items[index].cost;
        uint32_t tied = low < cost && cost <= high && spare > 0;
        if (cost <= low || tied) list->items[kept++] = list->items[index];
        spare -= tied;
    }
    list->count = kept;
    list->ceiling = high;
}

/* This is where a full arena narrows the beam. */
static void fit(Search *s, List *list, uint32_t room) {
    if (list->count <= room) return;
    histogram_prune(list, room);
    s->narrowed = 1;
}

static void push(Search *s, List *list, Candidate candidate) {
    if (list->count == list->capacity) {
        recombine(s, list, list == &s->candidates ? s->best_cost + s->adaptive_beam : FAR_COST);
        fit(s, list, list->capacity / 4 * 3);
    }
    if (candidate.cost <= list->ceiling) list->items[list->count++] = candidate;
}

/* The sink for arcs of the whole graph. */
static void add_candidate(Search *s, Arc arc) {
    float before = s->tokens[s->token].cost + s->settings.lm_weight * arc.cost, own = s->look_ahead;
    if (arc.ilabel) {
        if (!s->log_probs) return;
        own = frame_cost(s, arc.ilabel);
    }
    float total = before + own;
    if (!(total <= s->cutoff)) return;
    Candidate candidate = {arc.dst, s->token, arc.ilabel, arc.olabel, arc.ilabel ? total : before};
    candidate.cost += output_cost(s, arc.olabel);
    if (arc.ilabel) s->best_cost = smaller(s->best_cost, candidate.cost);
    push(s, arc.ilabel ? &s->candidates : &s->epsilons, candidate);
}

/* ---- The topology: a key is a state of the token graph, then a slot, then an HMM state ---- */

typedef struct {
    uint64_t token_state;
    uint32_t slot, hmm_state;
    int passing, may_leave;
} Place;

static Place place_of(const Search *s, uint64_t key) {
    uint32_t state = (uint32_t)(key & mask(s->number[STATE_BITS]));
    uint32_t slot = (uint32_t)((key & mask(s->number[PLACE_BITS])) >> s->number[STATE_BITS]);
    int passing = state == mask(s->number[STATE_BITS]);
    int may_leave = !slot || passing || s->number[EXITS] >> state & 1;
    return (Place){key >> s->number[PLACE_BITS], slot, state, passing, may_leave};
}

/* The sink for arcs of the token graph: turns each into the arcs that enter its unit. */
static void enter(Search *s, Arc arc) {
    uint64_t key = arc.dst << s->number[PLACE_BITS];
    uint32_t label = arc.ilabel, entries = (uint32_t)size_of(s, ENTRY_STATES);
    if (!label) {
        arc.dst = key | (((2 * (uint64_t)s->barred + 1) << s->number[STATE_BITS]) - 1);
        add_candidate(s, arc);
    } else if (!s->barred || item(s, SOUNDS, label >> 2) != s->barred) {
        for (uint32_t index = 0; index < entries; index++) {
            arc.dst = key | (uint64_t)(label >> 1) << s->number[STATE_BITS] | item(s, ENTRY_STATES, index);
            arc.ilabel = 1 + label * entries + index;
            add_candidate(s, arc);
        }
    }
}

/* Makes candidates of the blank, and of the arcs inside the unit. */
static void stay(Search *s, uint64_t key, const Place *place) {
    if (place->may_leave && s->number[BLANK])
        add_candidate(s, (Arc){place->token_state << s->number[PLACE_BITS], s->number[FIRST_STAY], 0, 0.0f});
    if (!place->slot) return;
    uint32_t first_label = s->number[FIRST_STAY] + 1 + place->slot * (uint32_t)size_of(s, INNER_STATES);
    uint32_t index = item(s, INNER_OFFSETS, place->hmm_state), end = item(s, INNER_OFFSETS, place->hmm_state + 1);
    for (; index < end && !s->fault; index++)
        add_candidate(s, (Arc){key - place->hmm_state + item(s, INNER_STATES, index), first_label + index, 0, 0.0f});
}

/* ---- The lexicon with G: a key has a tag, a depth, and then an arc and a state of G, or a target ---- */

enum { PAUSE, NODE, TAIL, SPELLING, TAG_BITS = 2 };

static unsigned arc_shift(const Search *s) { return TAG_BITS + s->number[DEPTH_BITS]; }
static unsigned state_shift(const Search *s) { return arc_shift(s) + s->number[ARC_BITS]; }
static unsigned node_tag(const Search *s) { return s->number[SILENCE] ? NODE : PAUSE; }
static int goes_on(uint32_t label) { return label && !(label & ENDS); }

static uint64_t pronunciation(Search *s, const State *state, uint32_t arc) {
    return item(s, TARGET_START, field_of(s, state, ILABEL, arc));
}

static int begins_with(Search *s, const State *state, uint32_t arc, uint64_t prefix, uint32_t length) {
    uint64_t own = pronunciation(s, state, arc);
    for (uint32_t depth = 0; depth < length; depth++)
        if (item(s, LABELS, own + depth) != item(s, LABELS, prefix + depth) || s->fault) return 0;
    return 1;
}

/* The first arc after `first` that lacks its prefix. Most runs are short, so the steps grow, then halve. */
static uint32_t end_of_run(Search *s, const State *state, uint32_t first, uint64_t prefix, uint32_t length) {
    uint32_t low = first, high = state->count, step = 1;
    while (low + 1 < high) {
        if (step > (high - low) / 2) step = (high - low) / 2;
        if (begins_with(s, state, low + step, prefix, length)) {
            low += step;
            step *= 4;
        } else {
            high = low + step;
        }
    }
    return high;
}

/* The key after the label at this depth of a target, once no other word is left. */
static uint64_t after(Search *s, uint64_t target, uint32_t depth, uint32_t label) {
    if (goes_on(label)) return target << arc_shift(s) | (uint64_t)(depth + 1) << TAG_BITS | TAIL;
    uint64_t state = item(s, TARGET_NEXT, target);
    if (state == size_of(s, GRAPH + ENTRIES)) return SPELLING;
    return state << state_shift(s) | (label ? PAUSE : node_tag(s));
}

static void expand_node(Search *s, uint64_t key, uint32_t depth) {
    uint64_t number = key >> state_shift(s);
    State state = read_state(s, GRAPH, number);
    uint32_t index = (uint32_t)(key >> arc_shift(s) & mask(s->number[ARC_BITS]));
    float pushed = depth ? cost_of(s, &state, index) : 0.0f;
    while (index < state.count) {
        float cost = cost_of(s, &state, index) - pushed;
        if (cost > s->bound) break;
        uint64_t prefix = pronunciation(s, &state, index);
        uint32_t target = field_of(s, &state, ILABEL, index), label = item(s, LABELS, prefix + depth);
        uint32_t end = goes_on(label) ? end_of_run(s, &state, index, prefix, depth + 1) : index + 1;
        uint64_t branch = number << state_shift(s) | (uint64_t)index << arc_shift(s) | (uint64_t)(depth + 1) << TAG_BITS;
        if (end == index + 1)
            enter(s, (Arc){after(s, target, depth, label), label, item(s, TARGET_OLABEL, target), cost});
        else
            enter(s, (Arc){branch | node_tag(s), label, 0, cost});
        index = end < state.count && begins_with(s, &state, end, prefix, depth) ? end : state.count;
    }
}

/* The sink for arcs of the speller, whose last state ends the word. */
static void spell(Search *s, Arc arc) {
    int ends = arc.dst + 1 == size_of(s, SPELLER + ENTRIES);
    arc.dst = ends ? (uint64_t)s->number[AFTER_SPELLER] << state_shift(s) : arc.dst << TAG_BITS | SPELLING;
    enter(s, arc);
}

static void expand_factored(Search *s, uint64_t key) {
    unsigned tag = (unsigned)(key & mask(TAG_BITS));
    uint32_t depth = (uint32_t)(key >> TAG_BITS & mask(s->number[DEPTH_BITS]));
    if (tag == node_tag(s)) {
        expand_node(s, key, depth);
    } else if (tag == SPELLING) {
        expand_packed(s, SPELLER, key >> TAG_BITS, NONE, spell);
    } else if (tag == TAIL) {
        uint64_t target = key >> arc_shift(s);
        uint32_t label = item(s, LABELS, (uint64_t)item(s, TARGET_START, target) + depth);
        enter(s, (Arc){after(s, target, depth, label), label, 0, 0.0f});
    } else {
        enter(s, (Arc){key | NODE, s->number[SILENCE], s->number[SILENCE_OLABEL], 0.0f});
        enter(s, (Arc){key | NODE, 0, s->number[SILENCE_OLABEL] + 1, 0.0f});
    }
}

/* ---- The whole graph, in any layout ---- */

static void expand(Search *s, uint64_t key) {
    if (s->number[LAYOUT] == PLAIN) {
        expand_packed(s, GRAPH, key, s->number[FIRST_STAY], add_candidate);
        return;
    }
    Place place = place_of(s, key);
    if (!place.passing) stay(s, key, &place);
    if (!place.may_leave) return;
    s->barred = item(s, SOUNDS, place.slot >> 1);
    if (s->number[LAYOUT] == STATIC)
        expand_packed(s, GRAPH, place.token_state, NONE, enter);
    else
        expand_factored(s, place.token_state);
}

static float final_cost(Search *s, uint64_t key) {
    if (s->number[LAYOUT] != PLAIN) {
        Place place = place_of(s, key);
        if (!place.may_leave) return INFINITY;
        key = place.token_state;
    }
    if (s->number[LAYOUT] == FACTORED) {
        if ((key & mask(state_shift(s))) != node_tag(s)) return INFINITY;
        key >>= state_shift(s);
    }
    return read_state(s, GRAPH, key).final_cost;
}

/* ---- Tokens and their history ---- */

/* Drops the nodes that no token leads back to. */
static void collect(Search *s) {
    Node *nodes = s->nodes;
    uint32_t kept = 0;
    for (uint32_t index = 0; index < s->num_nodes; index++) nodes[index].link = index ? NONE : 0;
    for (uint32_t index = 0; index < s->end; index++)
        for (uint32_t at = s->tokens[index].node; nodes[at].link == NONE; at = nodes[at].previous) nodes[at].link = 0;
    for (uint32_t index = 0; index < s->num_nodes; index++) {
        if (nodes[index].link == NONE) continue;
        nodes[index].link = kept++;
        nodes[index].previous = nodes[nodes[index].previous].link;
    }
    for (uint32_t index = 0; index < s->end; index++) s->tokens[index].node = nodes[s->tokens[index].node].link;
    for (uint32_t index = 0; index < s->num_nodes; index++)
        if (nodes[index].link != NONE) nodes[nodes[index].link] = nodes[index];
    s->num_nodes = kept;
}

/* How many of `wanted` new tokens can each have a node. */
static uint32_t room_for_nodes(Search *s, uint32_t wanted) {
    if (s->max_nodes - s->num_nodes < wanted) collect(s);
    return s->max_nodes - s->num_nodes < wanted ? s->max_nodes - s->num_nodes : wanted;
}

static Token pass_token(Search *s, const Candidate *candidate, float best) {
    Token token = s->tokens[candidate->token];
    uint32_t flags = flags_of(s, candidate->ilabel), name = name_of(s, candidate->olabel);
    if (s->pause) { /* the LM's cost is what the others leave */
        float others = output_cost(s, candidate->olabel) + (candidate->ilabel ? frame_cost(s, candidate->ilabel) : 0);
        int begins = s->marks_words ? (flags & BEGINS) != 0 : name != 0;
        token.prior += candidate->cost - token.cost - others + (begins ? s->settings.word_penalty : 0.0f);
    }
    token.state = candidate->state;
    token.cost = candidate->cost - best;
    if (name || flags & BEGINS) {
        uint32_t begin = flags & BEGINS || !s->marks_words ? s->frame : NONE;
        s->nodes[s->num_nodes] = (Node){token.node, name, begin, token.end, 0};
        token.node = s->num_nodes++;
        token.end = NONE;
    }
    if (flags & ENDS) token.end = s->frame + 1;
    return token;
}

static void follow_epsilons(Search *s, float cutoff) {
    List *epsilons = &s->epsilons;
    recombine(s, epsilons, cutoff);
    fit(s, epsilons, s->max_tokens - s->end);
    fit(s, epsilons, room_for_nodes(s, epsilons->count));
    for (uint32_t index = 0; index < epsilons->count; index++)
        s->tokens[s->end++] = pass_token(s, &epsilons->items[index], 0.0f);
    epsilons->count = 0;
    epsilons->ceiling = INFINITY;
}

/* Gives each token from `first` up to the current one that is in a final state an epsilon arc to the start. */
static void restart(Search *s, uint32_t first) {
    uint32_t stop = s->token;
    for (s->token = first; s->token < stop; s->token++) {
        const Token *token = &s->tokens[s->token];
        float cost = final_cost(s, token->state);
        if (!(cost < INFINITY)) continue;
        s->to_final = smaller(s->to_final, token->cost + s->settings.lm_weight * cost);
        if (token->state) add_candidate(s, (Arc){0, 0, 0, cost + RESTART_COST});
    }
}

/* Gathers the candidates of the current tokens, and of those that epsilon arcs add after them. */
static void expand_tokens(Search *s) {
    float margin = s->adaptive_beam - s->least_output;
    Token best = s->tokens[s->best]; /* it goes first, to seed the cutoff */
    s->tokens[s->best] = s->tokens[0];
    s->tokens[0] = best;
    s->best = s->token = s->candidates.count = s->epsilons.count = 0;
    s->best_cost = s->to_final = s->candidates.ceiling = s->epsilons.ceiling = INFINITY;
    s->end = s->count;
    for (uint32_t stop = 1, rounds = 0; s->token < s->end && !s->fault;) {
        uint32_t first = s->token;
        s->cutoff = smaller(s->best_cost + margin, FAR_COST);
        for (; s->token < stop; s->token++) {
            float slack = s->cutoff - s->tokens[s->token].cost - s->look_ahead;
            float weight = s->settings.lm_weight;
            s->bound = weight > 0 ? slack * (1 / weight) : slack < 0 ? -INFINITY : INFINITY;
            expand(s, s->tokens[s->token].state);
        }
        if (s->pause) restart(s, first);
        if (stop == s->end && s->epsilons.count && rounds++ < MAX_ROUNDS)
            follow_epsilons(s, smaller(s->best_cost + margin - s->look_ahead, FAR_COST));
        stop = s->end - stop > BATCH ? stop + BATCH : s->end;
    }
}

/* Gives up every path but the best token's, when their histories leave no room to go on. */
static void keep_only_the_best(Search *s) {
    s->tokens[0] = s->tokens[s->best];
    s->best = 0;
    s->count = s->end = 1;
    s->narrowed = 1;
}

/* Turns the candidates into the next frame's tokens. */
static void make_tokens(Search *s) {
    List *list = &s->candidates;
    recombine(s, list, smaller(s->best_cost + s->adaptive_beam, FAR_COST));
    if (list->count > s->settings.max_active) histogram_prune(list, s->settings.max_active);
    fit(s, list, s->max_tokens / 4 * 3);
    fit(s, list, room_for_nodes(s, list->count));
    s->adaptive_beam = smaller(s->settings.beam, list->ceiling - s->best_cost + 0.5f);
    if (!list->count) { /* no arc can read this frame, so it is passed over */
        s->complete = 0;
        return;
    }
    for (uint32_t index = 0; index < list->count; index++) {
        s->next_tokens[index] = pass_token(s, &list->items[index], s->best_cost);
        if (list->items[index].cost < list->items[s->best].cost) s->best = index;
    }
    Token *old = s->tokens;
    s->tokens = s->next_tokens;
    s->next_tokens = old;
    s->count = s->end = list->count;
    s->offset += (double)s->best_cost;
}

/* ---- Listening ---- */

/* From what a frame added to the best cost beyond the free loop's, takes what the LM and the word penalty added. */
static float add_misfit(Search *s, float added) {
    float misfit = added - (s->tokens[s->best].prior - s->prior);
    s->prior = s->tokens[s->best].prior;
    s->misfit = -smaller(0.0f, s->leak - misfit - s->misfit);
    if (s->misfit > s->worst_misfit) s->worst_misfit = s->misfit;
    return misfit;
}

static int utterance_has_ended(const Search *s) {
    uint32_t end = s->tokens[s->best].end, at = s->tokens[s->best].node;
    for (; end == NONE && at && s->nodes[at].begin == NONE; at = s->nodes[at].previous) end = s->nodes[at].end;
    int inside_word = end == NONE && at;
    uint32_t last = inside_word ? s->nodes[at].begin + 1 : end == NONE ? 0 : end;
    if (last < s->last_sound) last = s->last_sound;
    uint32_t idle = s->frame - last;
    if (s->frame >= s->longest) return s->frame >= 2 * s->longest || (4 * idle >= s->pause && !inside_word);
    int may_end = 2 * s->to_final <= s->settings.beam && !inside_word;
    return last && idle >= (may_end ? s->pause : PATIENCE * s->pause);
}

/* Moves one unit of the free loop on by a frame. */
static void advance_unit(Search *s, uint32_t unit, float *costs) {
    uint32_t entries = (uint32_t)size_of(s, ENTRY_STATES), states = s->loop_states;
    uint32_t first_label = s->number[FIRST_STAY] + 1 + 2 * unit * (uint32_t)size_of(s, INNER_STATES);
    float next[MAX_STATES + 1], entry = s->leave + s->unit_cost;
    for (unsigned state = 0; state <= MAX_STATES; state++) next[state] = INFINITY;
    for (uint32_t index = 0; index < entries && !s->fault; index++)
        next[item(s, ENTRY_STATES, index) & MAX_STATES] = entry + frame_cost(s, 1 + 4 * unit * entries + index);
    for (uint32_t state = 0, index = 0; state < states; state++) {
        for (uint32_t end = item(s, INNER_OFFSETS, state + 1); index < end && !s->fault; index++) {
            float *least = &next[item(s, INNER_STATES, index) & MAX_STATES];
            *least = smaller(*least, costs[state] + frame_cost(s, first_label + index));
        }
    }
    memcpy(costs, next, states * sizeof *costs);
}

/* What this frame adds to the best path through any units in any order. In another tool's graph, any column does. */
static float free_cost(Search *s) {
    float best = INFINITY, leave = INFINITY;
    if (!s->loop_size)
        for (uint32_t column = 0; column < s->number[COLUMNS]; column++) best = smaller(best, -s->log_probs[column]);
    else if (s->number[BLANK])
        best = leave = s->leave - s->log_probs[0];
    for (uint32_t at = 0, unit = 1; at < s->loop_size; unit++) {
        advance_unit(s, unit, s->loop + at);
        for (uint32_t state = 0; state < s->loop_states; state++, at++) {
            best = smaller(best, s->loop[at]);
            if (s->number[EXITS] >> state & 1) leave = smaller(leave, s->loop[at]);
        }
    }
    if (!(best < INFINITY)) best = leave = 0.0f;
    for (uint32_t at = 0; at < s->loop_size; at++) s->loop[at] -= best;
    s->leave = leave - best;
    return best;
}

static void judge_frame(Search *s) {
    float least = free_cost(s);
    if (add_misfit(s, s->candidates.count ? s->best_cost - least : 0.0f) > SOUND_MISFIT) s->last_sound = s->frame;
    s->blank_cost -= (double)s->log_probs[0];
    s->at_endpoint = utterance_has_ended(s);
}

/* No words at all is a choice too, even for a grammar that has no empty sentence. */
static void judge_ending(Search *s, float cost) {
    s->wordless = (double)(s->settings.lm_weight * SILENCE_COST) + s->blank_cost < s->offset;
    if (!s->wordless) add_misfit(s, cost);
}

int asr_fst_at_endpoint(const asr_fst_search *s) { return s && s->at_endpoint; }

/* ---- Begin, step, end ---- */

static int in_range(const asr_fst_settings *settings) {
    return settings->lm_weight >= 0 && settings->lm_weight < 1e6f && settings->transition_weight >= 0 &&
           settings->transition_weight < 1e6f && settings->word_penalty > -1e6f && settings->word_penalty < 1e6f &&
           settings->beam > 0 && settings->max_active > 0;
}

/* Shares out what follows the search itself, in proportion to the number of tokens. */
static int divide_arena(Search *s) {
    size_t size = s->room, table = ((size_t)s->number[COLUMNS] + s->loop_size) * sizeof(float);
    size_t each = 2 * sizeof(Token) + 3 * sizeof(Candidate) + 4 * sizeof(uint32_t) + 3 * sizeof(Node);
    size_t tokens = size < table ? 0 : (size - table) / each;
    if (tokens < MIN_TOKENS) return 0;
    uint32_t n = s->max_tokens = tokens < MAX_TOKENS ? (uint32_t)tokens : MAX_TOKENS;
    s->tokens = (Token *)(s + 1);
    s->next_tokens = s->tokens + n;
    s->candidates = (List){(Candidate *)(s->next_tokens + n), 0, 2 * n, INFINITY};
    s->epsilons = (List){s->candidates.items + 2 * n, 0, n, INFINITY};
    s->table = (uint32_t *)(s->epsilons.items + n);
    s->nodes = (Node *)(s->table + 4 * n);
    s->max_nodes = 3 * n;
    s->entry_costs = (float *)(s->nodes + s->max_nodes);
    s->loop = s->entry_costs + s->number[COLUMNS];
    s->tokens[0] = (Token){0, 0.0f, 0, NONE, 0.0f};
    s->nodes[0] = (Node){0, 0, NONE, NONE, 0};
    s->num_nodes = 1;
    return 1;
}

static void survey_labels(Search *s) {
    uint64_t ilabels = s->marks_words ? size_of(s, TRANSITION_FLAGS) : s->number[COLUMNS] + 1;
    for (uint32_t column = 0; column < s->number[COLUMNS]; column++) s->entry_costs[column] = INFINITY;
    for (uint64_t ilabel = 1; ilabel < ilabels; ilabel++) {
        float *least = &s->entry_costs[column_of(s, (uint32_t)ilabel)];
        if (flags_of(s, (uint32_t)ilabel) & ENTERS) *least = smaller(*least, transition_cost(s, (uint32_t)ilabel));
    }
    s->least_output = s->marks_words ? 0.0f : smaller(0.0f, s->settings.word_penalty);
    for (uint64_t index = 0; index < size_of(s, OUTPUT_COST); index++)
        s->least_output = smaller(s->least_output, output_cost(s, s->number[BARE_OUTPUTS] + (uint32_t)index));
}

asr_fst_status asr_fst_begin(asr_fst_search **search, const asr_fst_blob *blob, const asr_fst_settings *settings,
                             void *arena, size_t arena_size) {
    size_t skip = (8 - (uintptr_t)arena % 8) % 8;
    *search = NULL;
    if (!blob->data || !in_range(settings)) return ASR_FST_BAD_ARGUMENT;
    if (!arena || arena_size < skip + sizeof(Search)) return ASR_FST_ARENA_TOO_SMALL;
    Search *s = (void *)((char *)arena + skip);
    *s = (Search){.blob = blob, .number = blob->numbers, .settings = *settings, .complete = 1, .count = 1, .end = 1};
    s->room = arena_size - skip - sizeof(Search);
    if (!divide_arena(s)) return ASR_FST_ARENA_TOO_SMALL;
    s->adaptive_beam = s->settings.beam = smaller(settings->beam, 1e20f);
    s->marks_words = size_of(s, TRANSITION_FLAGS) > 0;
    survey_labels(s);
    *search = s;
    return s->fault;
}

asr_fst_status asr_fst_listen(asr_fst_search *s, uint32_t pause, uint32_t longest, float leak, float unit_cost) {
    if (!s || s->frame || !pause || pause > MAX_FRAMES / 4 || !longest || longest > MAX_FRAMES / 4 ||
        !(leak >= 0 && unit_cost >= 0 && unit_cost < 1e6f))
        return ASR_FST_BAD_ARGUMENT;
    uint64_t states = size_of(s, INNER_OFFSETS) - 1, size = size_of(s, HMM_COLUMNS);
    if (s->marks_words) {
        if (!sound(s, states && states <= MAX_STATES && size >= states && size < 1ul << 24 && !(size % states)))
            return s->fault;
        s->loop_states = (uint32_t)states;
        s->loop_size = (uint32_t)(size - states);
    }
    if (!divide_arena(s)) return s->fault = ASR_FST_ARENA_TOO_SMALL;
    for (uint32_t at = 0; at < s->loop_size; at++) s->loop[at] = INFINITY;
    survey_labels(s);
    s->pause = pause;
    s->longest = longest;
    s->leak = leak;
    s->unit_cost = unit_cost;
    return s->fault;
}

/* Frees at least a few nodes for a frame, or says that it cannot. */
static int make_room(Search *s) {
    s->end = s->count;
    if (room_for_nodes(s, MIN_TOKENS) < MIN_TOKENS) keep_only_the_best(s);
    return room_for_nodes(s, MIN_TOKENS) == MIN_TOKENS;
}

asr_fst_status asr_fst_step(asr_fst_search *s, const float *log_probs, size_t columns) {
    if (!s) return ASR_FST_BAD_ARGUMENT;
    if (s->fault) return s->fault;
    /* Another tool's graph need not use its model's last columns. */
    int fits = s->marks_words ? columns == s->number[COLUMNS] : columns >= s->number[COLUMNS];
    if (!log_probs || !fits || s->ended || s->frame >= MAX_FRAMES) return ASR_FST_BAD_ARGUMENT;
    s->look_ahead = INFINITY;
    for (uint32_t column = 0; column < s->number[COLUMNS]; column++) {
        if (!(log_probs[column] < INFINITY)) return ASR_FST_NOT_A_NUMBER;
        s->look_ahead = smaller(s->look_ahead, s->entry_costs[column] - log_probs[column]);
    }
    s->narrowed = 0;
    if (!make_room(s)) return ASR_FST_ARENA_FULL;
    s->log_probs = log_probs;
    expand_tokens(s);
    make_tokens(s);
    s->narrowed_frames += (uint32_t)s->narrowed;
    s->frame++;
    if (s->pause) judge_frame(s);
    return s->fault;
}

/* Makes the best token the cheapest final one, if there is any. */
static void close_paths(Search *s) {
    float least = INFINITY;
    s->log_probs = NULL;
    s->look_ahead = 0.0f;
    expand_tokens(s);
    for (uint32_t index = 0; index < s->end; index++) {
        float own = final_cost(s, s->tokens[index].state);
        float total = own < INFINITY ? s->tokens[index].cost + s->settings.lm_weight * own : INFINITY;
        if (total < least) {
            least = total;
            s->best = index;
        }
    }
    if (least < INFINITY)
        s->offset += (double)least;
    else
        s->complete = 0;
    if (s->pause) judge_ending(s, s->tokens[s->best].cost);
    s->ended = 1;
}

/* ---- Results ---- */

typedef struct {
    asr_fst_result *result;
    size_t used; /* of the text, by whole words */
    asr_fst_word word;
    int too_long;
} Writer;

static void open_word(Writer *writer, uint32_t start) {
    writer->word = (asr_fst_word){writer->used + (writer->used > 0), 0, start, NONE};
}

/* A word's name takes the place of what the word had, and a piece is added to it. */
static void write_name(Search *s, Writer *writer, uint32_t name) {
    uint64_t at = wide_item(s, NAME_MARKS, name / NAMES_PER_MARK);
    for (uint32_t skip = name % NAMES_PER_MARK; skip && !s->fault;) skip -= item(s, NAME_TEXT, at++) == '\n';
    if (name < s->number[WORDS]) writer->word.length = 0;
    for (uint32_t byte; (byte = item(s, NAME_TEXT, at++)) != '\n' && !s->fault; writer->word.length++) {
        size_t place = writer->word.offset + writer->word.length;
        if (place < writer->result->text_size) writer->result->text[place] = (char)byte;
    }
}

static void close_word(Writer *writer) {
    asr_fst_result *result = writer->result;
    asr_fst_word word = writer->word;
    if (!word.length) return;
    if (word.offset + word.length >= result->text_size || (result->words && result->num_words == result->max_words)) {
        writer->too_long = 1;
        return;
    }
    if (word.end == NONE || word.end <= word.start) word.end = word.start + 1;
    if (result->words) result->words[result->num_words] = word;
    if (writer->used) result->text[writer->used] = ' ';
    result->num_words++;
    writer->used = word.offset + word.length;
}

/* Writes the words on the best token's path. A last word that has not reached its last unit may be left out. */
static void write_path(Search *s, Writer *writer, int keep_unended) {
    const Token *token = &s->tokens[s->best];
    uint32_t first = NONE;
    for (uint32_t at = token->node; at; at = s->nodes[at].previous) {
        s->nodes[at].link = first;
        first = at;
    }
    open_word(writer, 0);
    for (uint32_t at = first; at != NONE; at = s->nodes[at].link) {
        const Node *node = &s->nodes[at];
        if (node->end != NONE) writer->word.end = node->end;
        if (node->begin != NONE) {
            close_word(writer);
            if (writer->too_long) return;
            open_word(writer, node->begin);
        }
        if (node->name) write_name(s, writer, node->name);
    }
    if (token->end != NONE) writer->word.end = token->end;
    if (keep_unended || writer->word.end != NONE) close_word(writer);
}

asr_fst_status asr_fst_partial(asr_fst_search *s, asr_fst_result *result) {
    if (!s || !result->text || !result->text_size) return ASR_FST_BAD_ARGUMENT;
    Writer writer = {result, 0, {0, 0, 0, 0}, 0};
    result->num_words = 0;
    result->cost = (float)s->offset;
    result->complete = s->ended && s->complete;
    result->narrowed_frames = s->narrowed_frames;
    if (!s->fault && !s->wordless) write_path(s, &writer, result->complete || !s->marks_words);
    result->misfit = s->worst_misfit * smaller(1.0f, MANY_WORDS / (float)(result->num_words + !result->num_words));
    if (s->ended && !s->complete && s->blob->grammar && result->num_words) result->misfit = INFINITY;
    result->text[writer.used] = '\0';
    return s->fault ? s->fault : writer.too_long ? ASR_FST_RESULT_TOO_LONG : ASR_FST_OK;
}

asr_fst_status asr_fst_end(asr_fst_search *s, asr_fst_result *result) {
    if (s && !s->ended && !s->fault) close_paths(s);
    return asr_fst_partial(s, result);
}

const char *asr_fst_message(asr_fst_status status) {
    switch (status) {
    case ASR_FST_OK: return "no error";
    case ASR_FST_NOT_A_BLOB: return "this is not a blob of the right kind";
    case ASR_FST_OTHER_VERSION: return "the blob's format version needs another runtime";
    case ASR_FST_CUT_SHORT: return "the blob is cut short";
    case ASR_FST_DAMAGED: return "the blob is damaged";
    case ASR_FST_BAD_ARGUMENT: return "a setting is out of range, the columns do not match, or a call is out of turn";
    case ASR_FST_ARENA_TOO_SMALL: return "the arena is too small to begin";
    case ASR_FST_ARENA_FULL: return "the best path alone fills the arena";
    case ASR_FST_NOT_A_NUMBER: return "the frame holds NaN or plus infinity";
    case ASR_FST_RESULT_TOO_LONG: return "the words do not fit in the result";
    }
    return "unknown status";
}
