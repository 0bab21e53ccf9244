/* A context's cache of plans. */
#ifndef TS_API_PLANS_H
#define TS_API_PLANS_H

#include "api/binding.h"

/* The plan for the binding's request and machine. It is borrowed until the next call here. */
ts_status ts_plans_get(const ts_binding *binding, const ts_plan **out);

#endif
