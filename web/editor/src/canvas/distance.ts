import { useViewportStore } from "@xyflow/react";

/** Below this zoom no field could be read, and a large graph stays quick without its details. */
const DETAIL_ZOOM = 0.36;

export const useIsDistant = () => useViewportStore(({ transform }) => transform[2] < DETAIL_ZOOM);
