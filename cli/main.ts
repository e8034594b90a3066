#!/usr/bin/env node
import { obeySigtermAsFirstProcess } from "../common/first-process.ts";

// Before the rest is loaded, since a pod can be deleted while it starts.
obeySigtermAsFirstProcess();
const [{ createProgram }, { runProgram }] = await Promise.all([import("./program.ts"), import("./run-program.ts")]);
await runProgram(createProgram());
