import { Bot, Flag, SquareFunction, UserRound, Zap } from "lucide-react";

export const boxIcons = { trigger: Zap, agent: Bot, person: UserRound, step: SquareFunction, end: Flag };
