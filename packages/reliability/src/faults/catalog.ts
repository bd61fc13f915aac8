import { HAND_BACK_FAULTS } from './hand-back-faults.js';
import { LOAD_FAULTS } from './load-faults.js';
import { OUTAGE_FAULTS } from './outage-faults.js';

export const FAULTS = { ...HAND_BACK_FAULTS, ...OUTAGE_FAULTS, ...LOAD_FAULTS };
