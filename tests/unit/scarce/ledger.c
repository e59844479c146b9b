/* ledger.c: the live blocks, in a hash table with linear probing. */
#include "scarce.h"

static size_t home_of(uint64_t hidden)
{
    return (hidden * 0x9e3779b97f4a7c15U >> 32) % LEDGER_SLOTS;
}

static size_t slot_of(const board *shared, uint64_t hidden)
{
    size_t at = home_of(hidden);
    while (shared->ledger[at].hidden && shared->ledger[at].hidden != hidden)
        at = (at + 1) % LEDGER_SLOTS;
    return at;
}

void ledger_add(board *shared, ledger_entry entry)
{
    ledger_entry *slot = &shared->ledger[slot_of(shared, entry.hidden)];
    shared->live += !slot->hidden;
    if (shared->live == LEDGER_SLOTS)
        abort();
    *slot = entry;
}

ledger_entry ledger_take(board *shared, uint64_t hidden)
{
    ledger_entry *slots = shared->ledger;
    size_t gap = slot_of(shared, hidden);
    ledger_entry taken = slots[gap];
    if (!taken.hidden)
        return taken;
    for (size_t at = (gap + 1) % LEDGER_SLOTS; slots[at].hidden; at = (at + 1) % LEDGER_SLOTS) {
        if ((at - home_of(slots[at].hidden)) % LEDGER_SLOTS >= (at - gap) % LEDGER_SLOTS) {
            slots[gap] = slots[at];
            gap = at;
        }
    }
    slots[gap] = (ledger_entry){0};
    shared->live--;
    return taken;
}
