/* survey.c: see survey.h. The field numbers are those of graph.proto and the files it imports. */
#include "tensorflow/survey.h"

#include "tensorflow/message.h"

#include <fnmatch.h>

enum {
    GRAPH_LIBRARY = 2,
    LIBRARY_FUNCTIONS = 1
};
enum {
    FUNCTION_SIGNATURE = 1,
    FUNCTION_NODES = 3
};
enum {
    NAME = 1
}; /* of a node, a signature or a reference to a function */
enum {
    NODE_OP = 2,
    NODE_INPUTS = 3,
    NODE_ATTRIBUTES = 5
};
enum {
    VALUE_LIST = 1,
    VALUE_BOOL = 5,
    VALUE_FUNCTION = 10,
    LIST_FUNCTIONS = 9
};
enum {
    OP_INPUTS = 2,
    OP_IS_STATEFUL = 17,
    INPUT_IS_REFERENCE = 16
};

/* The engine marks an operation as stateful if it must not be folded away, and TensorFlow 1
 * changes its variables, tables and queues through inputs by reference. These only read, pass on or
 * call functions. Any other of either kind is taken to keep state. */
static const char *const harmless[] = {
    "VarHandleOp",
    "Variable",
    "VariableV2",
    "ReadVariableOp",
    "ResourceGather*",
    "VariableShape",
    "IsVariableInitialized",
    "Ref*",
    "HashTable*",
    "MutableHashTable*",
    "MutableDenseHashTable*",
    "LookupTableFind*",
    "LookupTableSize*",
    "StatefulPartitionedCall",
    "If",
    "Case",
    "While",
    "Assert",
    "CheckNumerics*",
    "Random*Normal",
    "RandomUniform*",
    "TensorArray*",
    NULL,
};
/* These are of neither kind, and overwrite their input, which may be a caller's memory. */
static const char *const writers[] = {"Inplace*", NULL};
static const char *const variables[] = {"VarHandleOp", "Variable", "VariableV2", NULL};
static const char *const unsteady[] = {
    "*While",
    "*If",
    "*Case",
    "For",
    "*Switch*",
    "*Enter",
    "Xla*",
    "BatchFunction",
    "Unbatch",
    "Decode*",
    "*File",
    "*Dataset*",
    "NonMaxSuppression*",
    "*Regex*",
    NULL,
};

/* A node of the graph, or a function of its library. */
typedef struct {
    bool is_function;
    wk_str name;
    wk_str message;
    bool is_reached;
} part;

typedef struct {
    const wk_tf_session *session;
    TF_Status *status;
    part *parts; /* sorted */
    size_t count;
    size_t *pending; /* reached, and yet to be looked at */
    size_t pending_count;
    wk_tf_habits habits;
} surveyor;

static int by_name(const void *left, const void *right)
{
    const part *a = left;
    const part *b = right;
    if (a->is_function != b->is_function)
        return a->is_function - b->is_function;
    if (a->name.len != b->name.len)
        return a->name.len < b->name.len ? -1 : 1;
    return memcmp(a->name.ptr, b->name.ptr, a->name.len);
}

static bool reach(surveyor *self, bool is_function, wk_str name)
{
    part key = {.is_function = is_function, .name = name};
    part *found = bsearch(&key, self->parts, self->count, sizeof key, by_name);
    if (found && !found->is_reached) {
        found->is_reached = true;
        self->pending[self->pending_count++] = (size_t)(found - self->parts);
    }
    return found != NULL;
}

static bool matches(const char *const *patterns, const char *op)
{
    while (*patterns && fnmatch(*patterns, op, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

/* Also for an operation that the engine does not know. */
static bool is_stateful(const surveyor *self, const char *op)
{
    wk_tf_buffer *definition = wk_tf.NewBuffer();
    wk_tf.GraphGetOpDef(self->session->graph, op, definition, self->status);
    wk_str rest = {definition->data, definition->length};
    bool stateful = wk_tf.GetCode(self->status) != WK_TF_OK || wk_tf_number(rest, OP_IS_STATEFUL);
    for (wk_str input; !stateful && wk_proto_take_bytes(&rest, OP_INPUTS, &input);)
        stateful = wk_tf_number(input, INPUT_IS_REFERENCE);
    wk_tf.DeleteBuffer(definition);
    return stateful;
}

static void look_at_operation(surveyor *self, wk_str name)
{
    char *op = strndup(name.ptr, name.len);
    if (!op || matches(writers, op) || (!matches(harmless, op) && is_stateful(self, op)))
        self->habits.keeps_state = true;
    if (!op || matches(unsteady, op))
        self->habits.takes_any_time = true;
    if (op && matches(variables, op))
        self->habits.uses_variables = true;
    free(op);
}

static void look_at_node(surveyor *self, wk_str node)
{
    wk_str op = wk_tf_field(node, NODE_OP);
    if (!reach(self, true, op))
        look_at_operation(self, op);
    if (wk_tf_number(wk_tf_look_up(node, NODE_ATTRIBUTES, "_XlaMustCompile"), VALUE_BOOL))
        self->habits.takes_any_time = true;
    for (wk_str entry; wk_proto_take_bytes(&node, NODE_ATTRIBUTES, &entry);) {
        wk_str value = wk_tf_field(entry, WK_TF_MAP_VALUE);
        reach(self, true, wk_tf_field(wk_tf_field(value, VALUE_FUNCTION), NAME));
        for (wk_str list = wk_tf_field(value, VALUE_LIST), item;
             wk_proto_take_bytes(&list, LIST_FUNCTIONS, &item);)
            reach(self, true, wk_tf_field(item, NAME));
    }
}

static void look_at(surveyor *self, const part *reached)
{
    wk_str rest = reached->message;
    if (reached->is_function) {
        for (wk_str node; wk_proto_take_bytes(&rest, FUNCTION_NODES, &node);)
            look_at_node(self, node);
        return;
    }
    look_at_node(self, rest);
    for (wk_str input; wk_proto_take_bytes(&rest, NODE_INPUTS, &input);)
        reach(self, false, wk_tf_node_of(input));
}

/* Only counts them while there is no array. */
static void list_parts(surveyor *self, wk_str graph)
{
    self->count = 0;
    for (wk_str rest = graph, node; wk_proto_take_bytes(&rest, WK_TF_GRAPH_NODES, &node);
         self->count++)
        if (self->parts)
            self->parts[self->count] = (part){.name = wk_tf_field(node, NAME), .message = node};
    for (wk_str library; wk_proto_take_bytes(&graph, GRAPH_LIBRARY, &library);)
        for (wk_str function; wk_proto_take_bytes(&library, LIBRARY_FUNCTIONS, &function);
             self->count++)
            if (self->parts)
                self->parts[self->count] =
                    (part){.is_function = true,
                           .name = wk_tf_field(wk_tf_field(function, FUNCTION_SIGNATURE), NAME),
                           .message = function};
}

wk_error *wk_tf_survey(const wk_tf_session *session, wk_str graph_def, const char *const *outputs,
                       size_t count, wk_tf_habits *out)
{
    static const wk_tf_habits unknown = {.keeps_state = true, .takes_any_time = true};
    surveyor self = {.session = session};
    list_parts(&self, graph_def);
    self.parts = calloc(self.count + 1, sizeof *self.parts);
    self.pending = calloc(self.count + 1, sizeof *self.pending);
    bool has_memory = self.parts && self.pending;
    if (has_memory) {
        list_parts(&self, graph_def);
        qsort(self.parts, self.count, sizeof *self.parts, by_name);
        self.status = wk_tf.NewStatus();
        for (size_t i = 0; i < count; i++)
            if (!reach(&self, false, wk_tf_node_of(wk_str_of(outputs[i]))))
                self.habits = unknown;
        while (self.pending_count)
            look_at(&self, &self.parts[self.pending[--self.pending_count]]);
        wk_tf.DeleteStatus(self.status);
    }
    free(self.parts);
    free(self.pending);
    *out = self.habits;
    return has_memory ? NULL : wk_error_no_memory();
}
