/* idle_flags.h: flags that name something which no model has. A server cannot tell, since such a
 * model may yet be added. */
#pragma once

#include "check/subject.h"

/* Adds a warning for each. It adds none while any model's config is unknown. */
void wk_note_idle_flags(const wk_options *options, const wk_subjects *all, wk_findings *findings);
